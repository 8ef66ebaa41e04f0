import { EventEmitter, once } from 'node:events';
import { type Duration, milliseconds } from '../model/duration.ts';
import { check, duration, options } from '../model/options.ts';
import { type Policy, toPublished } from '../model/policy.ts';
import type { Schema } from '../model/schema.ts';
import type { Claim } from '../store/contract.ts';
import { persist } from '../store/persist.ts';
import { isDrained } from './backlog.ts';
import type { Context } from './context.ts';
import { changeRules } from './controls.ts';
import type { WorkSettings } from './handler.ts';
import type { Intake } from './intake.ts';
import type { LiveWorker } from './presence.ts';
import { Renewals } from './renewals.ts';
import type { Run } from './run.ts';
import { atMost } from './timers.ts';
import { type TripHost, Trips } from './trips.ts';
import { Upkeep } from './upkeep.ts';

export interface StopOptions {
  /** How long running handlers may go on. After that their runs are `interrupted`. Default 25 s. */
  grace?: Duration;
}

export interface Worker {
  /** As it appears in `run.worker`. */
  readonly id: string;
  readonly queue: string;
  /** Resolves when, across the fleet, nothing is running and nothing unpaused is ready, or when this worker stops. */
  idle(): Promise<void>;
  /** Claims nothing for this long, so that other workers get the jobs. Running handlers go on. */
  standAside(duration: Duration): void;
  /** Claims no more, lets running handlers finish within the grace period, and writes their verdicts. */
  stop(options?: StopOptions): Promise<void>;
}

export const stopOptions = options({ grace: duration.prefault('25s') });

/** How long a stopping worker tries to write its last verdicts to a store that does not answer. */
const LAST_WRITES = 3000;
const IDLE_RECHECK = 50;

interface Assignment {
  queue: string;
  policy: Policy;
  schema: Schema | undefined;
  settings: WorkSettings;
  intake: Intake;
}

/** Joins the parts of a worker, and sees it from start to stop. */
export class QueueWorker implements TripHost {
  readonly id: string;
  readonly context: Context;
  readonly queue: string;
  readonly schema: Schema | undefined;
  readonly settings: WorkSettings;
  readonly capacity: number;
  readonly renewals: Renewals;
  readonly #intake: Intake;
  readonly #trips: Trips;
  readonly #upkeep: Upkeep;
  readonly #startedAt: number;
  readonly #hooks = new Set<Promise<unknown>>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #unwatch: (() => void) | undefined;
  #unended = 0;
  #reachable = true;
  #stopping: Promise<void> | undefined;
  #stopped = false;

  constructor(context: Context, { queue, policy, schema, settings, intake }: Assignment) {
    this.id = context.presence.nameWorker();
    this.context = context;
    this.queue = queue;
    this.schema = schema;
    this.settings = settings;
    this.capacity = intake.capacity;
    this.renewals = new Renewals(context, queue, settings.lease);
    this.#intake = intake;
    this.#trips = new Trips(this);
    this.#upkeep = new Upkeep(context, queue, policy, this.#trips.poll);
    this.#startedAt = context.store.now();
  }

  get policy(): Policy {
    return this.#upkeep.policy;
  }

  get room(): number {
    return this.#intake.room;
  }

  /** Whether it is doing anything but waiting for handlers or for time. */
  get busy(): boolean {
    return this.#trips.busy || this.#upkeep.busy || this.renewals.busy || this.renewals.runs.size > this.#unended;
  }

  get stopping(): boolean {
    return this.#stopping !== undefined;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  async start(): Promise<Worker> {
    const { context, queue } = this;
    context.workers.add(this);
    try {
      await changeRules(context, queue, { policy: toPublished(this.policy) });
    } catch (error) {
      context.workers.delete(this);
      throw error;
    }
    await Promise.all([this.#upkeep.start(), context.presence.announce()]);
    if (!this.#stopping) {
      this.#unwatch = context.store.watch(queue, this.#trips.wake);
      this.#trips.poll();
    }
    return {
      id: this.id,
      queue,
      idle: () => this.idle(),
      standAside: (length) => this.#trips.standAside(milliseconds(length, 'standAside: the duration')),
      stop: (given) => this.stop(given),
    };
  }

  describe(): Omit<LiveWorker, 'seenAt'> {
    const { concurrency, tags } = this.settings;
    return { id: this.id, queue: this.queue, concurrency, running: this.#unended, tags, startedAt: this.#startedAt };
  }

  async idle(): Promise<void> {
    const resting = () => this.renewals.runs.size === 0 && !this.#trips.busy;
    while (!this.#stopped) {
      await this.#until(resting);
      const drained = await this.insist(() => isDrained(this.context, this.queue)).catch((error) => {
        if (!this.#stopping) throw error;
      });
      if (drained && this.renewals.runs.size === 0) return;
      await atMost(IDLE_RECHECK, once(this.#changes, 'change'));
    }
  }

  /** A second call may shorten the grace period. */
  async stop(given: StopOptions = {}): Promise<void> {
    const { grace } = check(stopOptions, given, 'stop');
    this.#stopping ??= this.#windDown();
    await atMost(grace, this.#stopping);
    for (const run of this.renewals.runs) run.interrupt();
    await this.#stopping;
  }

  claimed(runs: Run[], report: Claim): void {
    // Nothing is written any more, so these wait out their leases.
    if (this.#stopped) return;
    this.#unended += runs.length;
    for (const run of runs) this.renewals.hold(run);
    this.#upkeep.notice(report);
    this.#intake.accept(runs);
  }

  ended(run: Run): void {
    if (run.ending === 'abandoned') {
      this.context.logger.warn({ queue: this.queue, id: run.job?.id }, 'The lease was lost, so the verdict is refused');
      this.#vacate(run);
      this.finished(run);
      this.#trips.poll();
    } else if (run.claim.writing) {
      void run.claim.writing.then(() => {
        this.#vacate(run);
        this.again(run);
      });
    } else {
      this.#vacate(run);
      this.again(run);
    }
    if (this.#stopping) this.returned();
  }

  again(run: Run): void {
    if (!this.#stopped) this.#trips.carry(run);
  }

  finished(run: Run): void {
    this.renewals.runs.delete(run);
    this.#trips.forget(run);
  }

  returned(): void {
    this.#changes.emit('change');
  }

  track(hook: Promise<unknown>): void {
    this.#hooks.add(hook);
    void hook.then(() => this.#hooks.delete(hook));
  }

  async insist<Result>(call: (repeat: boolean) => Promise<Result>): Promise<Result> {
    const { logger } = this.context;
    const result = await persist(call, (err) => {
      if (this.#reachable && !this.#stopped)
        logger.warn({ err, queue: this.queue }, 'The store is unavailable; trying again');
      this.#reachable = false;
      return !this.#stopped;
    });
    if (!this.#reachable) logger.info({ queue: this.queue }, 'The store is available again');
    this.#reachable = true;
    return result;
  }

  #vacate(run: Run): void {
    this.#intake.leave(run);
    this.#unended -= 1;
  }

  async #windDown(): Promise<void> {
    const { context } = this;
    this.#unwatch?.();
    this.#trips.stopClaiming();
    this.#intake.close();
    const upkeep = this.#upkeep.stop();
    await this.#until(() => [...this.renewals.runs].every((run) => run.ending));
    const written = this.#until(() => this.renewals.runs.size === 0 && !this.#trips.busy).then(() =>
      Promise.all(this.#hooks),
    );
    await atMost(LAST_WRITES, Promise.all([written, upkeep, context.presence.announce()]));
    this.#stopped = true;
    context.workers.delete(this);
    for (const run of this.renewals.runs) this.#trips.forget(run);
    this.renewals.stop();
    this.returned();
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition() && !this.#stopped) await once(this.#changes, 'change');
  }
}
