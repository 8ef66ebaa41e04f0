// Works all three queues as their scripts say, and writes down every handler call.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { contextOf } from '../../src/client/internals.ts';
import { notifications } from '../../src/delivery/notifications/index.ts';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { PermanentFailure, Snooze, Suppressed, TransientFailure, Undeliverable } from '../../src/index.ts';
import { join, ledger, settings, untilAvailable } from './member.ts';
import { SABOTAGES } from './sabotage.ts';
import { LEASE, numberOf, QUEUE_LIMIT, QUEUES, scriptOf, stepAt } from './script.ts';

const { seed, skew, sabotage, encryptionKey } = settings;

if (skew) {
  const { now } = Date;
  Date.now = () => now() + skew;
  globalThis.Date = new Proxy(Date, {
    construct: (Real, args) => new Real(...(args.length > 0 ? args : [Date.now()])),
  });
  Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + skew });
}

const client = await join();
const context = contextOf(client);
await SABOTAGES[sabotage]?.(context);

// A rate counts claims. One that is sent again gives out the same jobs later, so their start says nothing of the rate.
const reclaimed = new Set();
const claim = context.store.claim.bind(context.store);
context.store.claim = async (queue, request) => {
  const answer = await claim(queue, request);
  if (request.repeat) for (const { id } of answer.jobs) reclaimed.add(id);
  return answer;
};

let calls = 0;
client.use(async (job, next) => {
  const call = ++calls;
  const members = (job.bundle?.jobs ?? [job]).map((member) => ({
    n: numberOf({ queue: job.queue, data: member.data }),
    run: member.runs.length + member.omittedRuns,
    attempts: member.attempts,
  }));
  const claimedAt = reclaimed.delete(job.id) ? undefined : job.changedAt.getTime();
  const { queue, key, worker, signal } = job;
  let open = true;
  const end = (ending) => {
    if (open) ledger.write('ended', { call, ending });
    open = false;
  };
  ledger.write('started', { call, queue, key, worker, claimedAt, bundle: job.bundleId, members });
  // The permit may go back as soon as the signal is aborted, before the handler has noticed.
  if (signal.aborted) end(signal.reason.code);
  signal.addEventListener('abort', () => end(signal.reason.code));
  try {
    const result = await next();
    end('succeeded');
    return result;
  } catch (error) {
    end(error instanceof Snooze ? 'snoozed' : (error.verdict ?? 'transient'));
    throw error;
  }
});

const FAILURES = {
  transient: () => new Error('Scripted'),
  held: () => new TransientFailure('Scripted', { retryAfter: 30, holdLane: true }),
  permanent: () => new PermanentFailure('Scripted'),
  undeliverable: () => new Undeliverable('Scripted'),
  snoozed: () => new Snooze(30),
  suppressed: () => new Suppressed('Scripted'),
};
const TRIES = new Set(['succeeded', 'transient', 'held', 'permanent']);

/** The signal that this process sends itself in the middle of its next real try. */
let armed;

async function handle(job) {
  const { n, steps, work, timesOutOnce } = scriptOf(seed, job.data.n);
  const scripted = job.runs.filter(({ error, verdict }) => error?.message === 'Scripted' || verdict === 'snoozed');
  const step = stepAt(steps, scripted.length);
  if (step === 'hangs' || (timesOutOnce && job.runs.length === 0)) {
    if (!job.signal.aborted) await once(job.signal, 'abort');
    throw job.signal.reason;
  }
  if (TRIES.has(step)) {
    ledger.write('reached', { n, accepted: step === 'succeeded' });
    if (armed) await strike();
  }
  if (work > 0) await sleep(work);
  if (step !== 'succeeded') throw FAILURES[step]();
}

function strike() {
  const signal = armed;
  armed = undefined;
  process.send('striking', () => process.kill(process.pid, signal));
  return sleep(LEASE / 5);
}

const channel = (refusals) => ({
  async send({ id, items }, { attempt }) {
    const accepted = attempt > refusals;
    for (const { data } of items) ledger.write('reached', { n: data.n, accepted, message: id });
    await sleep(10);
    if (!accepted) throw FAILURES.transient();
  },
});

// Faults must not use up a job's attempts, or its script would not decide its end.
const policy = { maxAttempts: 1000, maxLosses: 1000, backoff: 30 };
const jobs = client.queue(QUEUES.job, { ...policy, timeout: 2 * LEASE, maxRunning: QUEUE_LIMIT });
const hooks = webhooks(client, { ...policy, encryptionKey, allow: ['127.0.0.1/32'] });
const notify = notifications(client, { ...policy, channels: { steady: channel(0), flaky: channel(1) } });

process.on('message', ({ arm }) => {
  armed = arm;
});
process.on('SIGTERM', () => client.close({ grace: 0 }).then(() => process.exit(0)));
await Promise.all([
  untilAvailable(() => jobs.work(handle, { concurrency: 40, lease: LEASE })),
  untilAvailable(() => hooks.work({ concurrency: 10, lease: LEASE })),
  untilAvailable(() => notify.work({ concurrency: 6, lease: LEASE })),
]);
process.send('ready');
