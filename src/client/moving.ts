import { z } from 'zod';
import type { Duration } from '../model/duration.ts';
import { closedError, invalid, VerdictqError } from '../model/errors.ts';
import { type Filter, filter, type TenantScope, tenantScope } from '../model/filter.ts';
import { newId } from '../model/id.ts';
import type { StoredJob } from '../model/job.ts';
import { encodeJson } from '../model/json.ts';
import { pace, type Rate } from '../model/limits.ts';
import {
  applyMove,
  canMove,
  isBeingRemoved,
  MOVABLE,
  type Move,
  type Patch,
  refusal,
  wasMovedBy,
} from '../model/moves.ts';
import { jobOptions } from '../model/new-job.ts';
import { callback, check, count, label, options } from '../model/options.ts';
import type { Policy } from '../model/policy.ts';
import { MAX_SELECTED, markOf, selection } from '../model/selection.ts';
import { withMembers } from '../runtime/bundles.ts';
import { payOrLeave } from '../runtime/flows/pay.ts';
import { jobPages } from '../runtime/listing.ts';
import { type Attempt, heldError, rewrite } from '../runtime/rewrite.ts';
import { readPolicy } from '../runtime/rules.ts';
import { atMost } from '../runtime/timers.ts';
import { tx as transaction, validate } from './adding.ts';
import type { Binding } from './binding.ts';
import { warnOfUndefinedTx } from './ignored-options.ts';
import { findNamed, toWanted, type Wanted } from './inspecting.ts';
import { findJob, hasName, isNamed, notFound } from './naming.ts';

/** An id, or a filter that names something or says `all: true`. */
export type Target = string | (Filter & { all?: boolean });

export interface Moved {
  /** Jobs that were changed, or in a dry run would be. */
  count: number;
  /** Jobs that matched and could not be changed. With a `selection`, those of it that were left. */
  skipped: number;
  /** With `select`: stands for exactly the jobs that were counted, as they were. */
  selection?: string;
  /** With `select`: it stopped at the oldest 100,000, and more may match. */
  more?: true;
}

export interface MoveOptions extends TenantScope {
  /** Counts and changes nothing. */
  dryRun?: boolean;
  /**
   * A dry run that also gives a `selection`.
   *
   * @example
   * const { count, selection } = await queue.remove(filter, { select: true });
   * if (await confirmed(count)) await queue.remove(filter, { selection });
   */
  select?: boolean;
  /**
   * From the same move with `select`. Only the jobs that it counted are changed, and only if they have not changed since, so the
   * call is safe to repeat. For an id, a job that has changed is `CONFLICT`.
   */
  selection?: string;
  /**
   * Jobs a second, or `{ limit, per }`. `redrive` and `release` return at once, having spread the jobs'
   * due times. `cancel` and `remove` take that long.
   */
  rate?: number | Rate;
  /** Stops after this many, oldest first. A revived bundle is never split for it. */
  limit?: number;
  /** Who did it, for the job's `actions`. */
  by?: string;
  onProgress?(soFar: Moved): void;
  /** Your open transaction, on SQLite and PostgreSQL, for a move of one job by its id or name. */
  tx?: unknown;
}

/** What `update` changes. */
export interface JobChanges<Data = unknown> {
  /** The new due time, from which a `ttl` then counts. */
  runAt?: Date;
  delay?: Duration;
  priority?: number;
  data?: Data;
  maxAttempts?: number;
}

const jobChanges = options({
  ...jobOptions.pick({ runAt: true, delay: true, priority: true, maxAttempts: true }).shape,
  data: z.unknown().optional(),
});

const target = options({ ...filter.shape, all: z.boolean().optional() });

const moveOptions = options({
  ...tenantScope.shape,
  dryRun: z.boolean().optional(),
  select: z.boolean().optional(),
  // A missing variable must not widen a move.
  selection: selection.exactOptional(),
  rate: pace.transform((given) => (typeof given === 'number' ? { limit: given, per: 1000 } : given)).optional(),
  limit: count.optional(),
  by: label.optional(),
  onProgress: callback<NonNullable<MoveOptions['onProgress']>>().optional(),
  tx: transaction,
});

const PAGE = 200;

export async function update(
  binding: Binding,
  subject: Target,
  changes: JobChanges,
  given?: MoveOptions,
): Promise<Moved> {
  const { runAt, delay, data, ...rest } = check(jobChanges, changes, 'update');
  if (delay !== undefined && runAt !== undefined) throw invalid('update takes delay or runAt, not both.');
  const text = data === undefined ? undefined : encodeJson(data, 'data');
  if (text !== undefined && binding.schema) await validate(binding.schema, [{ data: text }], () => 'data');
  const now = await binding.context.withRetry(async () => binding.context.store.now());
  const patch = { ...rest, data: text, runAt: delay === undefined ? runAt : now + delay };
  if (Object.values(patch).every((value) => value === undefined)) {
    throw invalid('update: there is nothing to change. Give runAt, delay, priority, data or maxAttempts.');
  }
  return move(binding, 'update', subject, given, patch);
}

export async function move(
  binding: Binding,
  name: Move,
  subject: Target,
  given: MoveOptions = {},
  patch?: Patch,
): Promise<Moved> {
  const { context, queue } = binding;
  const checked = check(moveOptions, given, name);
  const settings = checked.select
    ? { ...checked, dryRun: true, limit: Math.min(checked.limit ?? MAX_SELECTED, MAX_SELECTED) }
    : checked;
  warnOfUndefinedTx(context, queue, given);
  if (typeof subject !== 'string' && (typeof subject !== 'object' || subject === null)) {
    throw invalid(`${name} takes a job's id or a filter, such as { group: 'import-7' } or { all: true }.`);
  }
  const wanted = typeof subject === 'string' ? subject : narrowed(name, subject, settings.tenant);
  if (settings.tx !== undefined && typeof wanted !== 'string' && !hasName(wanted)) {
    throw invalid(`${name}: with tx it takes one job, by its id, unique name or idempotencyKey.`);
  }
  const policy = await readPolicy(context, queue, binding.policy, settings.tx);
  const mover = new Mover(binding, { move: name, patch }, settings, policy);
  await (typeof wanted === 'string' ? mover.one(wanted) : hasName(wanted) ? mover.named(wanted) : mover.many(wanted));
  return mover.result();
}

function narrowed(name: Move, subject: Target, tenant: string | undefined): Wanted {
  const { all, ...named } = check(target, subject, name);
  if (!all && Object.values(named).every((value) => value === undefined || value === false)) {
    throw invalid(`${name}: the filter names nothing. Name something, or say { all: true }.`);
  }
  const unsetName = (['unique', 'idempotencyKey'] as const).find(
    (field) => field in named && named[field] === undefined,
  );
  const unset = Object.entries(named).find(([, value]) => value === undefined)?.[0];
  // A missing variable must not widen a move that loses work.
  if (unsetName || (unset && name !== 'redrive' && name !== 'release'))
    throw invalid(
      `${name}: ${unsetName ?? unset} is undefined, which would widen the filter. Give a value, or leave the property out.`,
    );
  if (tenant !== undefined && (named.tenant ?? tenant) !== tenant)
    throw invalid(`${name}: the filter and the options name different tenants.`);
  // A running job cannot be removed, and the caller should hear that one was left.
  const states = named.state || name === 'remove' ? {} : { states: MOVABLE[name] };
  return { ...toWanted({ ...named, tenant: tenant ?? named.tenant }), ...states };
}

type Refusal = 'gone' | 'taken' | 'held' | StoredJob;

/** One call of cancel, redrive, release, remove or update. */
class Mover {
  readonly moved: Moved = { count: 0, skipped: 0 };
  readonly #binding: Binding;
  readonly #move: Move;
  readonly #patch: Patch | undefined;
  readonly #settings: z.output<typeof moveOptions>;
  readonly #policy: Policy;
  readonly #token: string;
  readonly #startedAt: number;
  readonly #revives: boolean;
  /** Members that went with their bundle ahead of their own page. */
  readonly #early = new Set<string>();
  /** The `unique` names that a dry run would have taken. */
  readonly #names = new Set<string>();
  /** Of the jobs that `select` has counted. */
  readonly #marks: string[] = [];

  constructor(
    binding: Binding,
    { move, patch }: { move: Move; patch?: Patch },
    settings: z.output<typeof moveOptions>,
    policy: Policy,
  ) {
    this.#binding = binding;
    this.#move = move;
    this.#patch = patch;
    this.#settings = settings;
    this.#policy = policy;
    this.#startedAt = binding.context.store.now();
    this.#token = newId(this.#startedAt);
    this.#revives = move === 'redrive' || move === 'release';
  }

  result(): Moved {
    const { select, selection, limit } = this.#settings;
    const { count, skipped } = this.moved;
    const moved = { count, skipped: selection && count !== limit ? selection.size - count : skipped };
    return select ? { ...moved, selection: this.#marks.join(''), ...(count >= MAX_SELECTED && { more: true }) } : moved;
  }

  async one(id: string): Promise<void> {
    const { queue } = this.#binding;
    const job = await findJob(this.#binding, id, this.#settings);
    if (!job) throw notFound(queue, id);
    const refused = (await this.#apply([job], { byId: true })).get(id);
    if (refused === 'held') throw heldError(id);
    if (refused === 'gone') throw notFound(queue, id);
    if (refused === 'taken') {
      throw new VerdictqError(
        'CONFLICT',
        `Job ${id} cannot run again while another unfinished job holds its unique name. Wait for that one, or cancel it.`,
      );
    }
    if (refused && !this.#isSelected(refused)) {
      throw new VerdictqError(
        'CONFLICT',
        `Job ${id} has changed since it was selected, and is now ${refused.state}. Look at it again.`,
      );
    }
    if (refused) throw refusal(refused, this.#move);
  }

  async named(wanted: Wanted): Promise<void> {
    const job = await findNamed(this.#binding, wanted, this.#settings.tx);
    if (!job) return;
    const refused = (await this.#apply([job], { byId: false, only: (latest) => isNamed(latest, wanted) })).get(job.id);
    if (refused === 'held') throw heldError(job.id);
    // The name may have passed to another job meanwhile, and it is the name that was asked for.
    if (refused === 'gone' || (typeof refused === 'object' && !isNamed(refused, wanted))) {
      this.moved.skipped = 0;
      await this.named(wanted);
    }
  }

  async many(wanted: Wanted): Promise<void> {
    const { context, queue } = this.#binding;
    const { limit = Number.POSITIVE_INFINITY, rate, dryRun, selection, onProgress } = this.#settings;
    const paced = rate && !this.#revives && !dryRun;
    const step = paced ? Math.min(PAGE, Math.ceil((rate.limit * 100) / rate.per)) : PAGE;
    // Jobs that are added meanwhile must not keep this going for ever.
    const [last] = await context.withRetry(() => context.store.list(queue, wanted, { limit: 1, reverse: true }));
    if (!last) return;
    for await (const jobs of jobPages(context, queue, wanted, {
      limit: () => Math.min(step, limit - this.moved.count),
    })) {
      await this.#apply(
        jobs.filter(({ id }) => id <= last.id && !this.#early.delete(id)),
        { byId: false },
      );
      onProgress?.({ ...this.moved });
      if (jobs.some(({ id }) => id >= last.id) || this.moved.count >= Math.min(limit, selection?.size ?? limit)) return;
      if (paced) await this.#keepPace();
    }
  }

  async #apply(
    found: StoredJob[],
    { byId, only }: { byId: boolean; only?(job: StoredJob): boolean },
  ): Promise<Map<string, Refusal>> {
    const { context, queue } = this.#binding;
    const refused = new Map<string, Refusal>();
    const request = () => ({ move: this.#move, byId, patch: this.#patch, now: context.store.now() });
    const movable = (job: StoredJob) =>
      canMove(job, request()) && !isBeingRemoved(job) && (only?.(job) ?? true) && this.#isSelected(job);
    // Each cancel was a decision of its own, which the redrive of another member must not undo.
    const revived = this.#revives ? found.filter((job) => movable(job) && job.state !== 'cancelled') : [];
    const members = (await withMembers(context, queue, revived, this.#settings.tx)).filter(
      (job) => !found.includes(job),
    );
    for (const { id } of members) this.#early.add(id);

    const jobs = [...found, ...members];
    for (const job of jobs) if (!movable(job)) refused.set(job.id, job);
    const wanted = jobs.filter(({ id }) => !refused.has(id));
    // A filter does not wait for a job that a transaction holds, unless it names just that one.
    const wait = byId || only ? context.timeout : 0;
    await (this.#settings.dryRun ? this.#rehearse(wanted, refused) : this.#write(wanted, refused, movable, wait));
    this.moved.skipped += refused.size;
    return refused;
  }

  async #write(
    jobs: StoredJob[],
    refused: Map<string, Refusal>,
    movable: (job: StoredJob) => boolean,
    wait: number,
  ): Promise<void> {
    const { context, queue } = this.#binding;
    const { by, tx } = this.#settings;
    const { data, priority } = this.#patch ?? {};
    const edit = data === undefined && priority === undefined ? undefined : { data, priority };
    const places = new Map(jobs.map(({ id }, at) => [id, this.moved.count + at]));
    const isDone = (job: StoredJob, { doubted }: Attempt) =>
      doubted && (this.#move === 'remove' ? isBeingRemoved(job) : wasMovedBy(job, this.#token));
    const decide = (job: StoredJob, attempt: Attempt) => {
      if (attempt.taken || isDone(job, attempt) || !movable(job)) return undefined;
      const now = context.store.now();
      const runAt = Math.max(now, this.#dueAt(places.get(job.id) ?? 0));
      const request = { move: this.#move, token: this.#token, by, now, runAt, patch: this.#patch };
      return { ...applyMove(job, request, this.#policy), edit };
    };
    const results = await rewrite({ context, tx }, queue, jobs, decide, { wait });
    for (const one of results) {
      const { job, result, taken } = one;
      if (result === 'written' || result === 'deleted' || (result === 'left' && isDone(job, one)))
        this.moved.count += 1;
      else refused.set(job.id, result !== 'left' ? result : taken ? 'taken' : job);
    }
    if (tx !== undefined) return;
    const written = results.flatMap(({ job, result }) => (result === 'written' ? { queue, job } : []));
    const running = new Set(written.flatMap(({ job }) => (job.state === 'running' ? job.id : [])));
    for (const worker of context.workers) if (running.size > 0 && worker.queue === queue) worker.notice(running);
    await payOrLeave(context, written);
  }

  async #rehearse(jobs: StoredJob[], refused: Map<string, Refusal>): Promise<void> {
    for (const job of jobs) {
      if (this.#revives && job.unique !== '' && (await this.#nameIsTaken(job))) {
        refused.set(job.id, 'taken');
        continue;
      }
      this.moved.count += 1;
      if (this.#settings.select) this.#marks.push(markOf(job, this.#move));
    }
  }

  #isSelected(job: StoredJob): boolean {
    return this.#settings.selection?.has(markOf(job, this.#move)) ?? true;
  }

  async #nameIsTaken({ tenant, unique }: StoredJob): Promise<boolean> {
    const { context, queue } = this.#binding;
    const name = `${tenant}\n${unique}`;
    if (this.#names.has(name)) return true;
    this.#names.add(name);
    const holder = await context.withRetry(() => context.store.holder(queue, { tenant, unique }));
    return holder !== undefined;
  }

  /** Waits until the next job is due. Its timer must not outlast the client. */
  async #keepPace(): Promise<void> {
    const { store, beforeClose } = this.#binding.context;
    let interrupt = () => {};
    const closing = new Promise((_, reject) => {
      interrupt = () => reject(closedError());
    });
    beforeClose.add(interrupt);
    await atMost(this.#dueAt(this.moved.count) - store.now(), closing).finally(() => beforeClose.delete(interrupt));
  }

  #dueAt(position: number): number {
    const { rate } = this.#settings;
    return rate ? this.#startedAt + Math.ceil((position * rate.per) / rate.limit) : 0;
  }
}
