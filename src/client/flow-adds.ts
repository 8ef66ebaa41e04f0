import { invalid } from '../model/errors.ts';
import { readHistory } from '../model/history.ts';
import { isWaiting, type NewJob } from '../model/job.ts';
import type { CheckedJobOptions, JobOptions } from '../model/new-job.ts';
import { AFTER, describeRef, findWait, type JobRef, toRefs } from '../model/waits.ts';
import type { Context } from '../runtime/context.ts';
import { findBehind, findCycle } from '../runtime/flows/cycles.ts';
import { type Found, findJobs, requireFound } from '../runtime/flows/edges.ts';
import { JoinRecords } from '../runtime/flows/join-records.ts';
import { owes, payOrLeave } from '../runtime/flows/pay.ts';
import { Review } from '../runtime/flows/review.ts';
import { dueWithCommit, getJobs, requireFlows, type Scope } from '../runtime/rewrite.ts';
import type { AddBuffer, Added } from './add-buffer.ts';
import { type Replacement, replaceAll } from './replacing.ts';

/** A job to add, with the options that it was made from. */
export interface Entry {
  job: NewJob;
  given: CheckedJobOptions;
}

/** Whether an add takes more than one write. */
export function isFlowAdd({ after, ifExists, backoff }: Pick<JobOptions, 'after' | 'ifExists' | 'backoff'>): boolean {
  return after !== undefined || ifExists === 'replace' || backoff !== undefined;
}

/** The adds to one queue that wait for other jobs or replace one. */
export class FlowAdds {
  readonly #context: Context;
  readonly #queue: string;
  readonly #buffer: AddBuffer;
  /** The latest call that replaces each name, since one name's must be stored in the order of the calls. */
  readonly #latest = new Map<string, Promise<unknown>>();
  readonly #underWay = new Set<Promise<unknown>>();

  constructor(context: Context, queue: string, buffer: AddBuffer) {
    this.#context = context;
    this.#queue = queue;
    this.#buffer = buffer;
  }

  /** Settles when every add so far has been answered. */
  get flushed(): Promise<unknown> {
    return Promise.all(this.#underWay);
  }

  add(entries: readonly Entry[], tx: unknown): Promise<Added[]> {
    if (tx !== undefined) return this.#add(entries, tx);
    const names = entries.flatMap(({ job, given }) =>
      given.ifExists === 'replace' ? `${job.tenant}\n${job.unique}` : [],
    );
    const adding = Promise.all(names.map((name) => this.#latest.get(name))).then(() => this.#add(entries, tx));
    const settled = Promise.allSettled([adding]).then(() => {
      this.#underWay.delete(settled);
      for (const name of names) if (this.#latest.get(name) === settled) this.#latest.delete(name);
    });
    this.#underWay.add(settled);
    for (const name of names) this.#latest.set(name, settled);
    return adding;
  }

  async #add(entries: readonly Entry[], tx: unknown): Promise<Added[]> {
    const [context, queue] = [this.#context, this.#queue];
    const scope = { context, tx };
    const lists = entries.flatMap(({ job, given }, at) => {
      const join = findWait(readHistory(job.history).waits, AFTER);
      return join ? { at, join, refs: toRefs(given.after ?? [], queue), tenant: job.tenant } : [];
    });
    const known = await findJobs(
      scope,
      lists.flatMap(({ refs }) => refs),
    );
    const repeats = new Map<number, Added>();
    for (const { at, refs, tenant } of lists) {
      try {
        requireFound(known, refs, tenant);
      } catch (error) {
        // Retention may have removed what the first add named.
        const idempotencyKey = entries[at]?.job.idempotencyKey;
        const id =
          idempotencyKey &&
          (await context.withRetry(() => context.store.holder(queue, { tenant, idempotencyKey }, tx), tx));
        if (!id) throw error;
        repeats.set(at, { id, added: false });
      }
    }
    if (repeats.size > 0) {
      const others = entries.filter((_, at) => !repeats.has(at));
      const answers = (others.length > 0 ? await this.#add(others, tx) : []).reverse();
      return entries.flatMap((_, at) => repeats.get(at) ?? answers.pop() ?? []);
    }
    for (const { at, refs } of lists) {
      const entry = entries[at];
      if (entry?.given.ifExists === 'replace') await refuseWaitForItself(scope, queue, entry.job, refs, known);
    }
    if (lists.length > 0 || entries.some(({ given }) => given.backoff)) await requireFlows(scope);
    // The lists come first, so that a job which is stored can always be registered, by a worker if this process dies.
    const records = new JoinRecords(scope);
    await records.putLists(lists);

    const store = (jobs: NewJob[]) =>
      tx === undefined
        ? new Promise<Added[]>((resolve, reject) => this.#buffer.push({ jobs, resolve, reject }))
        : this.#buffer.write(
            jobs.map((job) => dueWithCommit(scope, job)),
            tx,
          );
    const answers = await store(entries.map(({ job }) => job));
    const all = entries.map(
      ({ job }, at): Replacement => ({ fresh: job, answer: answers[at] ?? { id: job.id, added: true } }),
    );
    await replaceAll(
      scope,
      queue,
      all.filter(({ answer }, at) => !answer.added && entries[at]?.given.ifExists === 'replace'),
      store,
    );

    const isStored = (at: number) => all[at]?.answer.added || all[at]?.answer.replaced;
    const listed = new Set(lists.map(({ at }) => at));
    const ids = all.flatMap(({ answer }, at) => (answer.replaced || (answer.added && listed.has(at)) ? answer.id : []));
    const finish = async () => {
      await records.discardLists(lists.filter(({ at }) => !isStored(at)).map(({ join }) => join));
      const jobs = (await getJobs(scope, queue, [...new Set(ids)])).flatMap((job) =>
        job && owes(job) ? { queue, job } : [],
      );
      const written = await new Review(scope).resume(jobs, { known });
      // A job that has been replaced may owe the records of its old waits.
      const discarding = jobs.filter(({ job }) => readHistory(job.history).owed?.discard);
      if (tx === undefined) await payOrLeave(context, [...discarding, ...written]);
    };
    // Without a transaction the jobs are stored by now, and the queue's workers finish what fails here.
    await finish().catch((err) => {
      if (tx !== undefined) throw err;
      context.logger.warn({ err, queue }, 'Could not register what a job waits for; a worker will');
    });
    return all.map(({ answer }) => answer);
  }
}

/** A waiting holder keeps its id when it is replaced, and with it the jobs that wait for it and its place in an ordered lane. */
async function refuseWaitForItself(scope: Scope, queue: string, job: NewJob, refs: JobRef[], known: Found) {
  const { context, tx } = scope;
  const { tenant, unique } = job;
  const id = await context.withRetry(() => context.store.holder(queue, { tenant, unique }, tx), tx);
  const [holder] = id ? await getJobs(scope, queue, [id]) : [];
  if (!holder || !isWaiting(holder.state)) return;
  const ref = (await findCycle(scope, queue, holder, refs)) ?? (await findBehind(scope, queue, holder, refs, known));
  if (ref) throw invalid(`${describeRef(ref)} is the one to replace, or waits for it, so that would wait for itself.`);
}
