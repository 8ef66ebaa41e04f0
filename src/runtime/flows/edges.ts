import { EDGES_IN_JOB, owedAtOf } from '../../model/debts.ts';
import { letsGoOn, outcomeFor } from '../../model/dependencies.ts';
import { VerdictqError } from '../../model/errors.ts';
import { type Edge, readHistory, writeHistory } from '../../model/history.ts';
import { isId } from '../../model/id.ts';
import { isFinal, type StoredJob, statusOf } from '../../model/job.ts';
import { isBeingRemoved } from '../../model/moves.ts';
import { type Dependency, describeRef, type JobRef, type Join } from '../../model/waits.ts';
import { inCalls } from '../../store/pages.ts';
import { Records } from '../../store/records.ts';
import { getJobs, heldError, JOBS_AT_ONCE, rewrite, type Scope } from '../rewrite.ts';

/** Jobs as they were last read, without their data, by `nameOf`. */
export type Found = Map<string, StoredJob>;

/** A job that waits for `ref`, in the join that `edge` names. */
export interface Link {
  ref: JobRef;
  edge: Edge;
  join: Join;
}

export function nameOf({ queue, id }: JobRef): string {
  return `${queue}\n${id}`;
}

export function byQueue<Item>(items: Iterable<Item>, queueOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) if (!groups.get(queueOf(item))?.push(item)) groups.set(queueOf(item), [item]);
  return groups;
}

export async function findJobs(scope: Scope, refs: readonly JobRef[], found: Found = new Map()): Promise<Found> {
  const unread = new Map(
    refs.filter((ref) => isId(ref.id) && !found.has(nameOf(ref))).map((ref) => [nameOf(ref), ref]),
  );
  for (const [queue, all] of byQueue(unread.values(), (ref) => ref.queue)) {
    for (const some of inCalls(all, JOBS_AT_ONCE)) {
      for (const job of await getJobs(
        scope,
        queue,
        some.map(({ id }) => id),
      )) {
        if (job) found.set(nameOf({ queue, id: job.id }), { ...job, data: '' });
      }
    }
  }
  return found;
}

/** Another tenant's job is not found, like one that does not exist. */
export function requireFound(found: Found, refs: readonly JobRef[], tenant: string): void {
  const unknown = refs.find((ref) => found.get(nameOf(ref))?.tenant !== tenant);
  if (!unknown) return;
  throw new VerdictqError(
    'NOT_FOUND',
    `${describeRef(unknown)} cannot be waited for: there is no such job in this tenant. Check its id and queue; retention may have removed it.`,
  );
}

/** Has each job that may still matter keep an edge, so that its ending is owed to its waiter. Answers with the outcomes of those that have ended already. */
export async function register(scope: Scope, links: readonly Link[], known?: Found): Promise<[Link, Dependency][]> {
  const found = await findJobs(
    scope,
    links.map(({ ref }) => ref),
    known,
  );
  const ended: [Link, Dependency][] = [];
  for (const [queue, some] of byQueue(links, ({ ref }) => ref.queue)) {
    const linksOf = byQueue(some, ({ ref }) => ref.id);
    const jobs = [...linksOf.keys()].flatMap((id) => found.get(nameOf({ queue, id })) ?? []);
    const latest = new Map<string, StoredJob | undefined>();
    for (const part of inCalls(jobs, JOBS_AT_ONCE)) {
      for (const [id, job] of await keepEdges(scope, queue, part, linksOf)) latest.set(id, job && { ...job, data: '' });
    }
    for (const link of some) {
      const job = latest.get(link.ref.id);
      if (!job || isFinal(job.state)) ended.push([link, outcomeFor(link.ref, job)]);
    }
  }
  return ended;
}

/**
 * Answers with each job as it was once its edges were stored. An edge in the job is fenced against its ending by the version. One
 * that is a record is stored before the job is read again, so either its payer finds the edge or this finds the ending, and the
 * many waiters of one job do not compete to write it.
 */
async function keepEdges(scope: Scope, queue: string, jobs: readonly StoredJob[], linksOf: Map<string, Link[]>) {
  const outside = new Map<string, Edge[]>();
  const results = await rewrite(scope, queue, jobs, (job) => {
    const history = readHistory(job.history);
    const { dependents = [], moreDependents } = history;
    const edges = missingEdges(job, dependents, linksOf.get(job.id) ?? []);
    outside.set(job.id, edges);
    // Nobody sees a transaction's records before it commits, so it must hold the job until then.
    if (edges.length === 0 || (moreDependents && scope.tx === undefined)) return undefined;
    history.dependents = [...dependents, ...edges.splice(0, EDGES_IN_JOB - dependents.length)];
    if (edges.length > 0) history.moreDependents = true;
    const owedAt = job.owedAt || owedAtOf(history, scope.context.store.now());
    return { next: { ...statusOf(job), owedAt, history: writeHistory(history) }, drop: false, inPlace: true };
  });
  const latest = new Map<string, StoredJob | undefined>();
  const note = (job: StoredJob, gone: boolean) => latest.set(job.id, gone && !isFinal(job.state) ? undefined : job);
  for (const { job, result } of results) {
    if (result === 'held') throw heldError(job.id);
    note(job, result === 'gone');
  }

  const crowded = results.flatMap(({ job, result }) => (result !== 'gone' && outside.get(job.id)?.length ? job : []));
  const put = (some: StoredJob[], keep: boolean) =>
    edgeRecords(scope).putMany(
      some.flatMap(({ id }) =>
        (outside.get(id) ?? []).map((edge) => ({ path: edgePath({ queue, id }, edge), value: keep ? edge : null })),
      ),
      { tx: scope.tx },
    );
  await put(crowded, true);
  const again = await getJobs(
    scope,
    queue,
    crowded.map(({ id }) => id),
  );
  for (const [at, job] of crowded.entries()) note(again[at] ?? job, !again[at]);
  // Their other edges may have been deleted before these were stored.
  await put(
    crowded.filter((_, at) => !again[at] || isBeingRemoved(again[at])),
    false,
  );
  return latest;
}

function missingEdges(job: StoredJob, kept: readonly Edge[], links: readonly Link[]): Edge[] {
  const mayChange = ({ ref, join }: Link) =>
    !isFinal(job.state) || (!letsGoOn(join, outcomeFor(ref, job)) && !isBeingRemoved(job));
  const isKept = (edge: Edge) => kept.some(({ join, index }) => join === edge.join && index === edge.index);
  return links.flatMap((link) => (mayChange(link) && !isKept(link.edge) ? link.edge : []));
}

/** The edges of the jobs that wait, or waited, for this one, in lists of bounded length. */
export async function* edgesOf(scope: Scope, queue: string, job: StoredJob): AsyncGenerator<Edge[]> {
  const { dependents = [], moreDependents } = readHistory(job.history);
  let edges = dependents;
  for await (const { value } of moreDependents ? edgeRecords(scope).scan([queue, job.id], { tx: scope.tx }) : []) {
    if (edges.push(value) < JOBS_AT_ONCE) continue;
    yield edges;
    edges = [];
  }
  if (edges.length > 0) yield edges;
}

export async function discardEdges(scope: Scope, queue: string, job: StoredJob): Promise<void> {
  if (!readHistory(job.history).moreDependents) return;
  for await (const edges of edgesOf(scope, queue, job)) {
    await edgeRecords(scope).putMany(
      edges.map((edge) => ({ path: edgePath({ queue, id: job.id }, edge), value: null })),
    );
  }
}

function edgeRecords({ context }: Scope): Records<Edge> {
  return new Records(context, 'edges');
}

function edgePath({ queue, id }: JobRef, { join, index }: Edge): string[] {
  return [queue, id, `${join}-${index}`];
}
