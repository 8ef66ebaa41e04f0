import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { freePort } from '../support/servers.ts';
import { scriptOf, stepAt } from './script.ts';

/** Answers webhooks as their scripts say, and writes down each one that arrives. `secrets` are by path. */
export async function startReceiver({ seed, ledger }) {
  const secrets = new Map();
  const arrivals = new Map();
  const isSigned = (body, { url, headers }) => {
    try {
      // This also refuses a timestamp from a clock that is an hour off.
      return Boolean(new Webhook(secrets.get(url)).verify(body, headers));
    } catch {
      return false;
    }
  };
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const { n } = JSON.parse(body).data;
    const earlier = arrivals.get(n) ?? 0;
    const step = stepAt(scriptOf(seed, n).steps, earlier);
    arrivals.set(n, earlier + 1);
    ledger.write('reached', { n, accepted: step === 204, unsigned: !isSigned(body, request) });
    if (step === 'drop') request.socket.destroy();
    else response.writeHead(step).end();
  });
  const port = await freePort();
  const up = () => once(server.listen(port, '127.0.0.1'), 'listening');
  await up();
  return {
    url: `http://127.0.0.1:${port}`,
    secrets,
    up,
    async down() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
