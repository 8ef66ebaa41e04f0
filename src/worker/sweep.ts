import type { Outcome } from '../model/outcome.ts';
import type { Policy } from '../model/policy.ts';
import { expire, settle } from '../model/transition.ts';
import { withFellows } from './bundles.ts';
import type { Context } from './context.ts';

const STEP = 500;

const LOST: Outcome = {
  verdict: 'lost',
  error: { message: 'The lease ran out: the worker crashed, froze or could not reach the store', code: 'lease_lost' },
};

/** Gives a verdict to jobs whose lease or `ttl` has run out. Answers how many it found. */
export async function sweep(context: Context, queue: string, policy: Policy): Promise<number> {
  const { store, events, logger } = context;
  const overdue = await store.overdue(queue, STEP);
  const lapsed = overdue.filter(({ lease }) => lease);
  const tokens = new Set(lapsed.map(({ lease }) => lease?.token));
  const lost = (await withFellows(context, queue, lapsed)).filter(({ lease }) => tokens.has(lease?.token));

  const now = store.now();
  const decided = [...lost, ...overdue.filter(({ lease }) => !lease)].map((job) => ({
    job,
    ...(job.lease ? settle(job, job.lease, LOST, policy, { now, chance: 0 }) : expire(job, policy, now)),
  }));
  if (decided.length === 0) return 0;
  // A job that was settled since it was read has another version, and so stays as it is.
  const written = await store.write(
    queue,
    decided.map(({ job, next, drop }) => ({ job, next: drop ? null : next })),
  );
  decided.forEach(({ job, next }, at) => {
    if (typeof written[at] !== 'number') return;
    events.emit('settled', {
      queue,
      job,
      next,
      verdict: job.lease && (next.state === 'cancelled' ? 'cancelled' : 'lost'),
    });
    if (job.lease) logger.warn({ queue, id: job.id, worker: job.lease.worker, state: next.state }, 'A run was lost');
  });
  return decided.length;
}
