import { check, options } from '../../model/options.ts';
import { type WorkOptions, workOptions } from '../../worker/handler.ts';
import type { Worker } from '../../worker/worker.ts';
import { expand, RESOLVER_TAG } from './audiences.ts';
import { Courier, tagOf } from './courier.ts';
import { AUDIENCE_QUEUE, audience, type Delivery, delivery, QUEUE } from './delivery.ts';
import { HandOver } from './hand-over.ts';
import type { Outbox } from './outbox.ts';
import type { UnsubscribeLinks } from './unsubscribe-links.ts';

const AUDIENCES_AT_ONCE = 4;

const deliverOptions = options({
  ...workOptions.shape,
  concurrency: workOptions.shape.concurrency.unwrap().default(100),
});

/** Starts a worker on each of the two queues, and gives them as one. */
export async function work(
  outbox: Outbox,
  links: UnsubscribeLinks,
  given: WorkOptions<Delivery> = {},
): Promise<Worker> {
  const { concurrency, tags, lease } = check(deliverOptions, given, 'work');
  const { client, services, channels, policy, resolveAudience } = outbox;
  const share = Math.max(1, Math.floor(concurrency / Math.max(1, channels.size)));
  const perLane = { ...policy.perLane, maxRunning: policy.perLane?.maxRunning ?? share };

  const forChannels = new HandOver(services, QUEUE);
  const courier = new Courier(outbox, links, forChannels, share);
  const deliveries = client.queue<Delivery>(QUEUE, { ...policy, perLane, schema: delivery });
  const sending = await deliveries.work((job) => courier.deliver(job), {
    ...given,
    concurrency,
    tags: [...tags, ...[...channels.keys()].map(tagOf)],
  });
  forChannels.worker = sending;

  const forAudiences = new HandOver(services, AUDIENCE_QUEUE);
  const expanding = await client
    .queue(AUDIENCE_QUEUE, { schema: audience, backoff: policy.backoff, jitter: policy.jitter, timeout: '6h' })
    .work((job) => expand(outbox, forAudiences, job), {
      concurrency: AUDIENCES_AT_ONCE,
      lease,
      tags: resolveAudience ? [RESOLVER_TAG] : [],
    })
    .catch(async (error) => {
      await sending.stop();
      throw error;
    });
  forAudiences.worker = expanding;

  return {
    ...sending,
    idle: () => expanding.idle().then(sending.idle),
    standAside(duration) {
      for (const worker of [sending, expanding]) worker.standAside(duration);
    },
    async stop(settings) {
      await Promise.all([sending.stop(settings), expanding.stop(settings)]);
    },
  };
}
