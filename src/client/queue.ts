import { z } from 'zod';
import { invalid } from '../model/errors.ts';
import type { TenantScope } from '../model/filter.ts';
import type { Counts } from '../model/job.ts';
import type { QueueLimits } from '../model/limits.ts';
import { callback, check, options } from '../model/options.ts';
import { type PolicyOptions, policyOptions } from '../model/policy.ts';
import type { ScheduleOptions } from '../model/schedule.ts';
import { schemaOption } from '../model/schema.ts';
import type { Job } from '../model/view.ts';
import { BatchIntake } from '../worker/batch-intake.ts';
import {
  type BatchHandler,
  type BatchOptions,
  batchOptions,
  type Handler,
  type WorkOptions,
  workOptions,
} from '../worker/handler.ts';
import { SingleIntake } from '../worker/intake.ts';
import { QueueWorker, type Worker } from '../worker/worker.ts';
import type { AddBuffer, Added } from './add-buffer.ts';
import { type AddOptions, add, addMany, type JobToAdd } from './adding.ts';
import type { Binding } from './binding.ts';
import { counts, get, type JobPage, type ListOptions, list } from './inspecting.ts';
import { type Lane, type LanePage, type LanesOptions, lane, lanes } from './lanes.ts';
import { type Moved, type MoveOptions, move, type Target } from './moving.ts';
import { override, policy, type QueuePolicy, setPaused } from './rules.ts';
import { type Schedule, schedule, schedules, unschedule } from './schedules.ts';
import { type Waiters, type WaitOptions, wait } from './waiting.ts';

export interface QueueOptions extends PolicyOptions {
  /** The jobs added through this handle send a message: `job.sent` starts at `'no'`, and every run has wire evidence. */
  delivery?: boolean;
}

export const queueOptions = options({
  ...policyOptions.shape,
  schema: schemaOption.optional(),
  delivery: z.boolean().optional(),
});

/**
 * A handle on a queue. `Input` is what `add` takes and reads give; `Output` is what the schema makes
 * of it for the handler.
 */
export interface Queue<Input = unknown, Output = Input> {
  readonly name: string;

  /**
   * Stores a job. Once this resolves, or its `tx` commits, the job is never lost. Concurrent adds share a write.
   *
   * @example const { id, added } = await queue.add({ region: 'fra' }, { key: 'fra', delay: '5m' });
   */
  add(data: Input, options?: AddOptions): Promise<Added>;
  /** Validates every job before it writes any, and answers in the same order. */
  addMany(jobs: readonly JobToAdd<Input>[], options?: Pick<AddOptions, 'tenant' | 'tx'>): Promise<Added[]>;

  /**
   * Publishes this handle's options as the queue's policy, and starts a worker.
   *
   * @example const worker = await queue.work(async (job) => purge(job.data, job.signal), { concurrency: 30 });
   */
  work(handler: Handler<Output>, options?: WorkOptions<Output>): Promise<Worker>;
  /**
   * As `work`, with one handler call for up to `size` jobs.
   *
   * @example await queue.workBatch((jobs) => jobs.map((job) => index(job.data)), { size: 100, wait: '1s' });
   */
  workBatch(handler: BatchHandler<Output>, options?: BatchOptions<Output>): Promise<Worker>;

  get(id: string, scope?: TenantScope): Promise<Job<Input> | undefined>;
  /** Resolves with the job once it is in a final state, whichever that is. */
  wait(id: string, options?: WaitOptions): Promise<Job<Input>>;
  list(options?: ListOptions): Promise<JobPage<Input>>;
  counts(scope?: TenantScope & { group?: string }): Promise<Counts>;

  /**
   * Cancels waiting jobs, and dead or parked ones that an id or `state` names. A running job's signal is aborted, and it is
   * `cancelled` unless its handler returns.
   */
  cancel(target: Target, options?: MoveOptions): Promise<Moved>;
  /**
   * Revives dead jobs, and by id also a cancelled or succeeded one. A parked job's id is refused with `PARKED`.
   *
   * @example await queue.redrive({ code: 'ECONNREFUSED' }, { rate: 50 });
   */
  redrive(target: Target, options?: MoveOptions): Promise<Moved>;
  /** Revives parked jobs, which then pass every check again. */
  release(target: Target, options?: MoveOptions): Promise<Moved>;
  /** Deletes jobs that are not running. */
  remove(target: Target, options?: MoveOptions): Promise<Moved>;

  /** Across the fleet, running jobs finish and no other starts until `resume`. */
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** Replaces the operator's limits, which lie over the workers' own and outlast deploys. `null` removes them. */
  override(limits: QueueLimits | null): Promise<void>;
  policy(): Promise<QueuePolicy>;
  /** The jobs with this tenant and key. */
  lane(name: string | { tenant?: string; key?: string }): Lane;
  /** Each lane's backlog, and why it is closed. */
  lanes(options?: LanesOptions): Promise<LanePage>;

  /**
   * Adds one job for each tick, however many processes register the schedule or work the queue.
   *
   * @example await queue.schedule('nightly', { cron: '30 2 * * *', timeZone: 'Europe/Berlin', data: {} });
   */
  schedule(name: string, options: ScheduleOptions<Input>): Promise<Schedule<Input>>;
  /** Answers whether there was such a schedule. Its jobs stay. */
  unschedule(name: string, scope?: TenantScope): Promise<boolean>;
  schedules(scope?: TenantScope): Promise<Schedule<Input>[]>;
}

export function openQueue<Input, Output>(
  binding: Binding,
  buffer: AddBuffer,
  waiters: Waiters,
  refuseIfClosing: () => void,
): Queue<Input, Output> {
  const { context, queue } = binding;
  return {
    name: queue,
    add: (data, given) => add(binding, buffer, data, given),
    addMany: (jobs, given) => addMany(binding, buffer, jobs, given),
    async work(handler, given = {}) {
      refuseIfClosing();
      const settings = check(workOptions, given, 'work');
      const intake = new SingleIntake(check(callback<Handler>(), handler, 'work: the handler'), settings.concurrency);
      return new QueueWorker(context, { ...binding, settings, intake }).start();
    },
    async workBatch(handler, given = {}) {
      refuseIfClosing();
      const settings = check(batchOptions, given, 'workBatch');
      if (settings.size * settings.concurrency > 100_000)
        throw invalid('workBatch: size times concurrency may be at most 100,000.');
      const intake = new BatchIntake(
        check(callback<BatchHandler>(), handler, 'workBatch: the handler'),
        settings,
        context.timers,
      );
      return new QueueWorker(context, { ...binding, settings, intake }).start();
    },
    get: (id, scope) => get(binding, id, scope),
    wait: (id, given) => wait(binding, waiters, id, given),
    list: (given) => list(binding, given),
    counts: (scope) => counts(binding, scope),
    cancel: (target, given) => move(binding, 'cancel', target, given),
    redrive: (target, given) => move(binding, 'redrive', target, given),
    release: (target, given) => move(binding, 'release', target, given),
    remove: (target, given) => move(binding, 'remove', target, given),
    pause: (stray?: unknown) => setPaused(binding, true, stray),
    resume: (stray?: unknown) => setPaused(binding, false, stray),
    override: (limits, stray?: unknown) => override(binding, limits, stray),
    policy: () => policy(binding),
    lane: (name, stray?: unknown) => lane(binding, name, stray),
    lanes: (given) => lanes(binding, given),
    schedule: (name, given) => schedule(binding, name, given),
    unschedule: (name, scope) => unschedule(binding, name, scope),
    schedules: (scope) => schedules(binding, scope),
  };
}
