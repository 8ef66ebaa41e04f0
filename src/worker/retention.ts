import { NEVER } from '../model/gate.ts';
import { FINAL_STATES } from '../model/job.ts';
import type { Policy } from '../model/policy.ts';
import type { Context } from './context.ts';

const STEP = 500;
/** Jobs that come of age within this long of each other go in one step. */
const GATHER = 1000;
/** With `keep: 0`, only a job finished under an earlier policy is ever found. */
const RECHECK_DROPPED = 60_000;

/** Removes some of the finished jobs that `keep` no longer covers. Answers when to go on. */
export async function pruneStep({ store, timers }: Context, queue: string, policy: Policy): Promise<number> {
  const startedAt = timers.elapsed();
  let delay = NEVER;
  let behind = false;
  for (const state of FINAL_STATES) {
    const keep = policy.keep[state];
    if (keep === 'forever') continue;
    const before = store.now() - keep;
    const oldest = await store.prune(queue, state, before, STEP);
    behind ||= oldest !== undefined && oldest <= before;
    delay = Math.min(delay, Math.max(GATHER, oldest === undefined ? keep || RECHECK_DROPPED : oldest - before));
  }
  // A long removal takes a quarter of the time and leaves the rest to the jobs.
  return behind ? 3 * (timers.elapsed() - startedAt) : delay;
}
