import type { Context } from './context.ts';
import type { Run } from './run.ts';

/** Renewal is also how a worker hears of a cancel, so even a long lease is renewed this often. */
const LONGEST_INTERVAL = 2000;

/** Keeps the leases of a worker's runs alive, and tells a run when its lease is gone or its job cancelled. */
export class Renewals {
  /** Every run from its claim until its ending is written. */
  readonly runs = new Set<Run>();
  readonly #context: Context;
  readonly #queue: string;
  readonly #lease: number;
  readonly #interval: number;
  #cancelTick: (() => void) | undefined;
  #renewing = false;
  readonly #refreshing = new Set<Run>();

  constructor(context: Context, queue: string, lease: number) {
    this.#context = context;
    this.#queue = queue;
    this.#lease = lease;
    this.#interval = Math.min(lease / 3, LONGEST_INTERVAL);
  }

  get busy(): boolean {
    return this.#renewing || this.#refreshing.size > 0;
  }

  hold(run: Run): void {
    this.runs.add(run);
    this.#cancelTick ??= this.#context.timers.after(this.#interval, () => this.#tick());
  }

  holds(id: string): boolean {
    return [...this.runs].some((run) => run.claim.jobs.some((job) => job.id === id));
  }

  /** Looks at once at a job that this client has just changed. */
  notice(ids: ReadonlySet<string>): void {
    for (const run of this.runs) if (run.claim.jobs.some(({ id }) => ids.has(id))) void this.#refresh(run);
  }

  stop(): void {
    this.#cancelTick?.();
    for (const run of this.runs) run.claim.validUntil = Number.NEGATIVE_INFINITY;
    this.runs.clear();
  }

  #tick(): void {
    const { timers } = this.#context;
    let delay = this.#interval;
    const held: Run[] = [];
    for (const run of this.runs) {
      const left = run.claim.validUntil - timers.elapsed();
      if (left <= 0) run.abandon();
      else {
        held.push(run);
        // If the store stays away, the handler is told when the lease ends and not an interval later.
        delay = Math.min(delay, left);
      }
    }
    this.#cancelTick = held.length > 0 ? timers.after(delay, () => this.#tick()) : undefined;
    if (held.length > 0 && !this.#renewing) void this.#renew(held);
  }

  async #renew(runs: Run[]): Promise<void> {
    const { store, timers, logger } = this.#context;
    const sentAt = timers.elapsed();
    const asked = runs.map((run) => ({ run, jobs: run.claim.jobs }));
    const leases = asked.flatMap(({ run, jobs }) => jobs.map(({ id }) => ({ id, token: run.claim.lease.token })));
    this.#renewing = true;
    try {
      const versions = await store.extend(this.#queue, leases, this.#lease);
      let at = 0;
      for (const { run, jobs } of asked) {
        const own = versions.slice(at, at + jobs.length);
        at += jobs.length;
        if (!this.runs.has(run)) continue;
        if (own.includes(undefined)) run.abandon();
        else {
          run.claim.validUntil = sentAt + this.#lease;
          if (jobs.some(({ version }, member) => version !== own[member]) || run.claim.cancelRequested)
            void this.#refresh(run);
        }
      }
    } catch (err) {
      logger.warn({ err, queue: this.#queue }, 'Could not renew leases; trying again');
    } finally {
      this.#renewing = false;
    }
  }

  async #refresh(run: Run): Promise<void> {
    if (run.ending || this.#refreshing.has(run)) return;
    this.#refreshing.add(run);
    // If the read fails, the next renewal sees the same difference.
    const held = await run.claim.refresh().catch(() => true);
    this.#refreshing.delete(run);
    if (run.ending) return;
    if (!held) run.abandon();
    else if (run.claim.cancelRequested) run.cancel();
  }
}
