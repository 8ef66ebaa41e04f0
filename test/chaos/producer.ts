// Adds its share of the numbers, a slice at a time, and writes down which adds were acknowledged.
import { setTimeout as sleep } from 'node:timers/promises';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { join, ledger, settings, untilAvailable } from './member.ts';
import { PRODUCERS, QUEUES, scriptOf } from './script.ts';

const BATCHES_IN_A_SLICE = 30;

const { seed, share, encryptionKey } = settings;
const client = await join();
const queue = client.queue(QUEUES.job);
const hooks = webhooks(client, { encryptionKey });
const digests = client.queue(QUEUES.digest, { delivery: true });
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
  const common = { idempotencyKey: keyOf(script), ...options };
  const id = await untilAvailable(async () =>
    kind === 'webhook'
      ? (await hooks.publish({ type: `to.${key}`, data: { n }, ...common })).deliveries[0]
      : (await digests.add({ n }, { key, bundle: `${key}-${recipient}`, delay: 300, ...common })).id,
  );
  ledger.write('acknowledged', { n, id });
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
