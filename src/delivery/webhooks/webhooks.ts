import type { Client } from '../../client/client.ts';
import { check, options } from '../../model/options.ts';
import { workOptions } from '../../worker/handler.ts';
import { CallKeys } from './call-keys.ts';
import { Courier } from './courier.ts';
import { openEndpoints } from './endpoints.ts';
import { CONCURRENCY, openOutbox } from './outbox.ts';
import { Publisher } from './publishing.ts';
import { redeliver } from './redelivery.ts';
import { reencrypt } from './reencryption.ts';
import { send } from './sending.ts';
import type { Webhooks, WebhooksOptions } from './types.ts';

const deliverOptions = options({
  ...workOptions.shape,
  concurrency: workOptions.shape.concurrency.unwrap().default(CONCURRENCY),
});

/**
 * A webhook outbox on the client's store, made without a call to it. Closing the client closes this too.
 *
 * @example
 * const hooks = webhooks(client, { encryptionKey });
 * const { secret } = await hooks.endpoints.create({ url: 'https://example.com/hooks', events: ['invoice.*'] });
 * await hooks.publish({ type: 'invoice.paid', data: { id: 7 } });
 * await hooks.work();
 */
export function webhooks(client: Client, given: WebhooksOptions = {}): Webhooks {
  const outbox = openOutbox(client, given);
  const publisher = new Publisher(outbox, client.namespace);
  const callKeys = new CallKeys(outbox);
  let shared: Courier | undefined;
  return {
    endpoints: openEndpoints(outbox),
    deliveries: outbox.deliveries,
    publish: (event) => publisher.publish(event),
    send: (call) => send(outbox, callKeys, call),
    async work(settings = {}) {
      const { concurrency } = check(deliverOptions, settings, 'work');
      shared ??= new Courier(outbox, callKeys);
      const courier = shared;
      return outbox.queueFor(concurrency).work((job) => courier.deliver(job), { ...settings, concurrency });
    },
    redeliver: (id, settings) => redeliver(outbox, id, settings),
    reencrypt: () => reencrypt(outbox, callKeys),
  };
}
