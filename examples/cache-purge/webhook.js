// Tells another program how the purges went, with a signed webhook.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { verify, webhooks } from 'verdictq/webhooks';

export async function sendWebhook(client, outcome) {
  // The other side: a receiver that believes only what is signed with its secret.
  const receiver = createServer(async (request, response) => {
    const body = await text(request);
    try {
      verify(endpoint.secret, body, request.headers);
      console.log(`The receiver verified a signed webhook: ${body}`);
    } catch {
      response.statusCode = 401;
    }
    response.end();
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');

  // Private addresses are refused unless they are allowed.
  const hooks = webhooks(client, { allow: ['127.0.0.0/8'] });
  const url = `http://127.0.0.1:${receiver.address().port}/hooks`;
  const endpoint = await hooks.endpoints.create({ url, events: ['purge.*'] });
  await hooks.work();
  const { deliveries } = await hooks.publish({ type: 'purge.finished', data: outcome });
  await hooks.deliveries.wait(deliveries[0], { timeout: '1m' });
  receiver.close();
}
