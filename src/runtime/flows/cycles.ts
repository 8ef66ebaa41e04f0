import { readHistory } from '../../model/history.ts';
import { isFinal, type StoredJob } from '../../model/job.ts';
import { isMet, type JobRef, joinsOf } from '../../model/waits.ts';
import type { Scope } from '../rewrite.ts';
import { edgesOf, type Found, findJobs, nameOf } from './edges.ts';

/** The search gives up once it has followed so many edges. */
const MAX_EDGES = 1000;

/** The one of `refs` that is this job, or that waits for it, directly or through others. It costs nothing if no job waits for this one. */
export async function findCycle(
  scope: Scope,
  queue: string,
  job: StoredJob,
  refs: readonly JobRef[],
): Promise<JobRef | undefined> {
  const waiting = new Map([[nameOf({ queue, id: job.id }), { queue, job }]]);
  let followed = 0;
  for (const one of waiting.values()) {
    for await (const edges of followed < MAX_EDGES ? edgesOf(scope, one.queue, one.job) : []) {
      const found = await findJobs(scope, edges);
      for (const edge of edges) {
        const waiter = found.get(nameOf(edge));
        if (waiter && stillWaits(waiter, edge.join)) waiting.set(nameOf(edge), { queue: edge.queue, job: waiter });
      }
      followed += edges.length;
      if (followed >= MAX_EDGES) break;
    }
  }
  return refs.find((ref) => waiting.has(nameOf(ref)));
}

/** The one of `refs` that is behind this job, if that is the head of an ordered lane. */
export async function findBehind(
  { context, tx }: Scope,
  queue: string,
  { tenant, key, id }: StoredJob,
  refs: readonly JobRef[],
  known: Found,
): Promise<JobRef | undefined> {
  const unfinished = refs.filter((ref) => !isFinal(known.get(nameOf(ref))?.state ?? 'dead'));
  const inLane = unfinished.find((ref) => ref.queue === queue && known.get(nameOf(ref))?.key === key);
  const [lane] = inLane
    ? await context.withRetry(() => context.store.lanes(queue, { tenant, key, limit: 1 }, tx), tx)
    : [];
  return lane?.head === id ? inLane : undefined;
}

/** An edge outlives the wait that made it. */
function stillWaits({ state, history }: StoredJob, joinId: string): boolean {
  return !isFinal(state) && joinsOf(readHistory(history).waits).some((join) => join.id === joinId && !isMet(join));
}
