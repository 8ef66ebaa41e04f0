// Adds its share of the numbers, a slice at a time, and writes down which adds were acknowledged.
import { setTimeout as sleep } from 'node:timers/promises';
import { notifications } from '../../src/delivery/notifications/index.ts';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { join, ledger, settings, untilAvailable } from './member.ts';
import { PRODUCERS, QUEUES, scriptOf } from './script.ts';

const BATCHES_IN_A_SLICE = 30;

const { seed, share, encryptionKey } = settings;
const client = await join();
const queue = client.queue(QUEUES.job);
const hooks = webhooks(client, { encryptionKey });
const notify = notifications(client);
const cancels = [];

const keyOf = ({ n, keyed }) => (keyed ? `key-${n}` : undefined);

/** An add whose outcome is unknown is sent again if it has an idempotency key, and otherwise left in doubt. */
async function addJobs(scripts) {
  for (let left = scripts; left.length > 0; left = left.filter(({ keyed }) => keyed)) {
    const jobs = left.map((one) => ({ data: { n: one.n }, key: one.key, idempotencyKey: keyOf(one), ...one.options }));
    try {
      const added = await queue.addMany(jobs);
      for (const [at, { id }] of added.entries()) {
        ledger.write('acknowledged', { n: left[at].n, id });
        if (left[at].cancelled) cancels.push(sleep(100).then(() => cancel(id)));
      }
      return;
    } catch (error) {
      if (error.code !== 'STORE_UNAVAILABLE') throw error;
      for (const { n } of left) ledger.write('doubted', { n });
      await sleep(50);
    }
  }
}

function cancel(id) {
  return untilAvailable(() => queue.cancel(id)).catch((error) => {
    // An earlier send did it, or the job is lost, which is the checker's to report.
    if (error.code !== 'WRONG_STATE' && error.code !== 'NOT_FOUND') throw error;
  });
}

async function deliver(script) {
  const { n, kind, key, recipient, options } = script;
  const common = { data: { n }, idempotencyKey: keyOf(script), ...options };
  const { deliveries } = await untilAvailable(() =>
    kind === 'webhook'
      ? hooks.publish({ type: `to.${key}`, ...common })
      : notify.send({ topic: 'news', to: recipient, channels: [key], digest: { window: 300 }, ...common }),
  );
  ledger.write('acknowledged', { n, id: deliveries[0] });
}

process.on('message', async ({ from, to, over }) => {
  const own = Array.from({ length: to - from }, (_, at) => from + at).filter((n) => n % PRODUCERS === share);
  const size = Math.ceil(own.length / BATCHES_IN_A_SLICE);
  const startedAt = performance.now();
  for (let at = 0; at < own.length; at += size) {
    await sleep(Math.max(0, startedAt + (over * at) / own.length - performance.now()));
    const scripts = own.slice(at, at + size).map((n) => scriptOf(seed, n));
    const isJob = ({ kind }) => kind === 'job';
    await Promise.all([addJobs(scripts.filter(isJob)), ...scripts.filter((one) => !isJob(one)).map(deliver)]);
  }
  await Promise.all(cancels.splice(0));
  process.send('added');
});
process.send('ready');
