import { type History, readHistory, writeHistory } from '../model/history.ts';
import { type Lease, type StoredJob, statusOf } from '../model/job.ts';
import { persist } from '../store/persist.ts';
import type { Context } from './context.ts';

/** One job, or the members of one bundle, under a lease that this worker holds. */
export class HeldClaim {
  /** As last read or written, oldest first. */
  jobs: StoredJob[];
  readonly lease: Lease;
  /** On the monotonic clock, and never later than the store would say. */
  validUntil: number;
  /** The latest write under the lease. Writes go one at a time, since each needs the version before it. */
  writing: Promise<unknown> | undefined;
  readonly #context: Context;
  readonly #queue: string;

  constructor(context: Context, queue: string, jobs: StoredJob[], lease: Lease, validUntil: number) {
    this.#context = context;
    this.#queue = queue;
    this.jobs = jobs;
    this.lease = lease;
    this.validUntil = validUntil;
  }

  get lapsed(): boolean {
    return this.validUntil <= this.#context.timers.elapsed();
  }

  get cancelRequested(): boolean {
    return this.jobs.some((job) => readHistory(job.history).cancelRequested);
  }

  /** Reads the jobs again, after someone else changed them. Answers whether the lease still holds. */
  refresh(): Promise<boolean> {
    return this.#inTurn(() => this.#reread());
  }

  /** Rewrites the history of one job while it runs. Answers whether the lease still held. */
  amend(id: string, change: (history: History) => History): Promise<boolean> {
    return this.#inTurn(async () => {
      do {
        const job = this.jobs.find((member) => member.id === id);
        if (!job) return false;
        const next = { ...statusOf(job), history: writeHistory(change(readHistory(job.history))) };
        // After a lost reply, the job that was read again has the change already.
        if (next.history === job.history) return true;
        const changes = [{ job, token: this.lease.token, next }];
        const [version] = await this.#whileHeld(() => this.#context.store.write(this.#queue, changes));
        if (typeof version === 'number') {
          this.jobs = this.jobs.map((member) => (member === job ? { ...job, ...next, version } : member));
          return true;
        }
      } while (await this.#reread());
      return false;
    });
  }

  async #reread(): Promise<boolean> {
    const ids = this.jobs.map(({ id }) => id);
    const found = await this.#whileHeld(() => this.#context.store.get(this.#queue, ids));
    const held = found.filter((job): job is StoredJob => job?.lease?.token === this.lease.token);
    if (held.length === ids.length) this.jobs = held;
    return held.length === ids.length;
  }

  #whileHeld<Result>(call: () => Promise<Result>): Promise<Result> {
    return persist(call, () => !this.lapsed);
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = (this.writing ?? Promise.resolve()).then(work);
    this.writing = result.catch(() => {});
    return result;
  }
}
