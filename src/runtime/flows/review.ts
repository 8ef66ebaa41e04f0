import { letsGoOn, type Progress, replaces, reviewed, withoutReview } from '../../model/dependencies.ts';
import { type Edge, readHistory } from '../../model/history.ts';
import { isFinal, type StoredJob } from '../../model/job.ts';
import { isBeingRemoved } from '../../model/moves.ts';
import { DEFAULT_POLICY, type Policy } from '../../model/policy.ts';
import type { Transition } from '../../model/transition.ts';
import { type Dependency, isMet, type Join, joinsOf, MAX_RESULTS_BYTES } from '../../model/waits.ts';
import { heldError, rewrite, type Scope } from '../rewrite.ts';
import { readPolicy } from '../rules.ts';
import { SharedCalls } from '../shared-calls.ts';
import { byQueue, type Found, findJobs, nameOf, register } from './edges.ts';
import { JoinRecords, PAGE, type Slot, slots } from './join-records.ts';

/** A job, with the name of its queue. */
export interface Placed {
  queue: string;
  job: StoredJob;
}

/** What this pass has itself learnt of a join. */
interface News {
  bytes: number;
  /** The first of the outcomes that it stored which stops the job. */
  failed?: number;
  slots: Slot[];
}

/**
 * One pass that brings outcomes to the jobs that wait for them. Each stores its outcomes and then reads the others', so of two
 * that end a wait together, at least one sees that. Its methods answer with the jobs, without their data, that now owe something new.
 */
export class Review {
  readonly #scope: Scope;
  readonly #records: JoinRecords;
  readonly #news = new Map<string, News>();
  readonly #registered = new Set<string>();
  readonly #policies = new Map<string, Promise<Policy>>();
  readonly #reads = new SharedCalls(async (_, wanted: Slot[][]) => {
    const found = await this.#records.outcomes(wanted.flat());
    return new Map(wanted.map((some) => [some, found.splice(0, some.length)]));
  });

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#records = new JoinRecords(scope);
  }

  /** Gives outcomes to the jobs whose edges these are, if they still wait for them. */
  async deliver(outcomes: readonly [Edge, Dependency][]): Promise<Placed[]> {
    const found = await findJobs(
      this.#scope,
      outcomes.map(([edge]) => edge),
    );
    const joins = new Map([...found.values()].flatMap((job) => openJoins(job).map((join) => [join.id, join] as const)));
    const wanted = outcomes.flatMap(([edge, outcome]) => {
      const join = joins.get(edge.join);
      return join ? { edge, join, outcome } : [];
    });
    await this.#store(wanted);
    // An earlier payer may have stored one of these just after its waiter's records were deleted, and died.
    const kept = new Set([...found.values()].flatMap((job) => keptJoins(job).map(({ id }) => id)));
    await this.#records.discardOutcomes(
      outcomes.flatMap(([{ join, index }]) => (kept.has(join) ? [] : [[join, index]])),
    );
    const queues = new Map(wanted.map(({ edge }) => [nameOf(edge), edge.queue]));
    return this.#decide(
      [...found].flatMap(([name, job]) => {
        const queue = queues.get(name);
        return queue === undefined ? [] : { queue, job };
      }),
    );
  }

  /** Registers the joins of these jobs where need be, and looks at all their outcomes. `known` spares reading the jobs that they name. */
  async resume(
    waiters: readonly Placed[],
    { known, again }: { known?: Found; again?: boolean } = {},
  ): Promise<Placed[]> {
    const open = waiters.flatMap(({ queue, job }) => openJoins(job).map((join) => ({ queue, id: job.id, join })));
    const unregistered = open.filter(({ join }) => again || !join.registered);
    const lists = await this.#records.lists(unregistered.map(({ join }) => join));
    const links = unregistered.flatMap(({ queue, id, join }, at) =>
      (lists[at] ?? []).map((ref, index) => ({ ref, join, edge: { queue, id, join: join.id, index } })),
    );
    await this.#store((await register(this.#scope, links, known)).map(([link, outcome]) => ({ ...link, outcome })));
    for (const { join } of unregistered) this.#registered.add(join.id);
    return this.#decide(waiters, true);
  }

  async #store(outcomes: readonly { edge: Edge; join: Join; outcome: Dependency }[]): Promise<void> {
    const writes = outcomes.map(({ edge: { index }, join, outcome }) => {
      const news = this.#news.get(join.id) ?? { bytes: 0, slots: [] };
      this.#news.set(join.id, news);
      const slot: Slot = [join.id, index];
      news.slots.push(slot);
      if (!letsGoOn(join, outcome)) news.failed = Math.min(index, news.failed ?? index);
      const size = outcome.result === undefined ? 0 : Buffer.byteLength(JSON.stringify(outcome.result));
      const fits = size === 0 || (join.bytes ?? 0) + news.bytes + size <= MAX_RESULTS_BYTES;
      if (fits) news.bytes += size;
      const value: Dependency = fits ? outcome : { ...outcome, result: undefined, resultOmitted: true };
      return { slot, value, replaces: (stored: Dependency | undefined) => replaces(join, stored) };
    });
    await this.#records.putOutcomes(writes);
  }

  async #decide(waiters: readonly Placed[], whole = false): Promise<Placed[]> {
    const written: Placed[] = [];
    for (const [queue, some] of byQueue(waiters, (one) => one.queue)) {
      const jobs = some.map(({ job }) => job);
      const before = new Map<string, string>();
      const results = await rewrite(this.#scope, queue, jobs, (job, { taken }) => {
        before.set(job.id, debtsOf(job));
        return this.#decision(queue, job, whole, taken);
      });
      // Their records may have been deleted before these were stored.
      const orphans = results.flatMap(({ job, result }, at) => {
        const kept = result === 'gone' ? [] : keptJoins(job);
        const dropped = openJoins(jobs[at] ?? job).filter(({ id }) => !kept.some((join) => join.id === id));
        return dropped.flatMap(({ id }) => this.#news.get(id)?.slots ?? []);
      });
      await this.#records.discardOutcomes(orphans);
      for (const { job, result } of results) {
        if (result === 'held') throw heldError(job.id);
        // What it owed before is being paid by whoever wrote that.
        if (result === 'written' && debtsOf(job) !== before.get(job.id)) written.push({ queue, job });
      }
    }
    return written;
  }

  /** The job is written even if only its version changes, so that a pass which has read less than this one decides again. */
  async #decision(queue: string, job: StoredJob, whole: boolean, nameTaken: boolean): Promise<Transition | undefined> {
    const { owed, waitingFor } = readHistory(job.history);
    const open = openJoins(job);
    const isRegistered = ({ id, registered }: Join) => registered || this.#registered.has(id) || undefined;
    const ends = whole && owed?.review && open.every(isRegistered);
    let decision: Transition | undefined = ends ? { next: withoutReview(job), drop: false, inPlace: true } : undefined;
    // The one that it waits for comes last, since that may change its state.
    const isAwaited = ({ name }: Join) => Number(name === waitingFor?.name);
    for (const join of open
      .filter(({ id }) => whole || this.#news.has(id))
      .sort((one, other) => isAwaited(one) - isAwaited(other))) {
      const progress = { ...(await this.#progress(join, whole)), registered: isRegistered(join) };
      const policy = progress.failure || isFinal(job.state) ? await this.#policyOf(queue) : DEFAULT_POLICY;
      decision = reviewed(decision?.next ?? job, join, progress, {
        policy,
        now: this.#scope.context.store.now(),
        nameTaken,
      });
    }
    return decision;
  }

  async #progress(join: Join, whole: boolean): Promise<Progress> {
    const news = this.#news.get(join.id);
    const bytes = (join.bytes ?? 0) + (news?.bytes ?? 0) || undefined;
    const blocker = await this.#first(join, join.met, (outcome) => !outcome || !letsGoOn(join, outcome));
    const met = blocker?.index ?? join.count;
    if (!blocker || blocker.outcome || join.ifFailed === 'run')
      return { met, bytes, failed: blocker?.outcome && met, failure: blocker?.outcome };

    // The first that is still out hides any failure behind it. A search from a known one passes over those that have healed.
    const from = whole ? met : Math.min(join.failed ?? join.count, news?.failed ?? join.count);
    const failure = await this.#first(
      join,
      Math.max(from, met),
      (outcome) => outcome !== undefined && !letsGoOn(join, outcome),
    );
    return { met, bytes, failed: failure?.index, failure: failure?.outcome };
  }

  /** Reads as many as this pass has stored, and on in growing steps, so that the cost follows how far it gets. */
  async #first(join: Join, start: number, test: (outcome: Dependency | undefined) => boolean) {
    let step = Math.min((this.#news.get(join.id)?.slots.length ?? 0) + 2, PAGE);
    for (let from = start; from < join.count; from += step, step = Math.min(2 * step, PAGE)) {
      const wanted = slots(join.id, from, Math.min(from + step, join.count));
      const outcomes = (await this.#reads.join('', wanted)).get(wanted) ?? [];
      const at = outcomes.findIndex(test);
      if (at >= 0) return { index: from + at, outcome: outcomes[at] };
    }
    return undefined;
  }

  #policyOf(queue: string): Promise<Policy> {
    const { context, tx } = this.#scope;
    const policy = this.#policies.get(queue) ?? readPolicy(context, queue, DEFAULT_POLICY, tx);
    this.#policies.set(queue, policy);
    return policy;
  }
}

/** Those whose records are still wanted. */
function keptJoins(job: StoredJob): Join[] {
  return isBeingRemoved(job) ? [] : joinsOf(readHistory(job.history).waits);
}

function openJoins(job: StoredJob): Join[] {
  return keptJoins(job).filter((join) => !isMet(join));
}

function debtsOf(job: StoredJob): string {
  return JSON.stringify({ ...readHistory(job.history).owed, review: undefined });
}
