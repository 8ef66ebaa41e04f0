import { z } from 'zod';
import { closedError, invalid, VerdictqError } from '../model/errors.ts';
import { type Filter, filter, type TenantScope, tenantScope } from '../model/filter.ts';
import { newId } from '../model/id.ts';
import type { StoredJob } from '../model/job.ts';
import { pace, type Rate } from '../model/limits.ts';
import { applyMove, canMove, MOVABLE, type Move, refusal, wasMovedBy } from '../model/moves.ts';
import { callback, check, count, label, options } from '../model/options.ts';
import type { Policy } from '../model/policy.ts';
import type { StoreFilter } from '../store/contract.ts';
import { withFellows } from '../worker/bundles.ts';
import { readPolicy } from '../worker/controls.ts';
import { atMost } from '../worker/timers.ts';
import { type Binding, findJob, notFound } from './binding.ts';
import { toStoreFilter } from './inspecting.ts';

/** An id, or a filter that names something or says `all: true`. */
export type Target = string | (Filter & { all?: boolean });

export interface Moved {
  /** Jobs that were changed, or in a dry run would be. */
  count: number;
  /** Jobs that matched and could not be changed. */
  skipped: number;
}

export interface MoveOptions extends TenantScope {
  /** Counts and changes nothing. */
  dryRun?: boolean;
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
}

const target = options({ ...filter.shape, all: z.boolean().optional() });

const moveOptions = options({
  ...tenantScope.shape,
  dryRun: z.boolean().optional(),
  rate: pace.transform((given) => (typeof given === 'number' ? { limit: given, per: 1000 } : given)).optional(),
  limit: count.optional(),
  by: label.optional(),
  onProgress: callback<NonNullable<MoveOptions['onProgress']>>().optional(),
});

const PAGE = 200;

export async function move(binding: Binding, name: Move, subject: Target, given: MoveOptions = {}): Promise<Moved> {
  const settings = check(moveOptions, given, name);
  if (typeof subject !== 'string' && (typeof subject !== 'object' || subject === null)) {
    throw invalid(`${name} takes a job's id or a filter, such as { group: 'import-7' } or { all: true }.`);
  }
  const wanted = typeof subject === 'string' ? subject : narrowed(name, subject, settings.tenant);
  const mover = new Mover(binding, name, settings, await readPolicy(binding.context, binding.queue, binding.policy));
  await (typeof wanted === 'string' ? mover.one(wanted) : mover.many(wanted));
  return mover.moved;
}

function narrowed(name: Move, subject: Target, tenant: string | undefined): StoreFilter {
  const { all, ...named } = check(target, subject, name);
  if (!all && Object.values(named).every((value) => value === undefined)) {
    throw invalid(`${name}: the filter names nothing. Name something, or say { all: true }.`);
  }
  const unset = Object.entries(named).find(([, value]) => value === undefined)?.[0];
  // A missing variable must not widen a move that loses work.
  if (unset && (name === 'cancel' || name === 'remove'))
    throw invalid(
      `${name}: ${unset} is undefined, which would widen the filter. Give a value, or leave the property out.`,
    );
  if (tenant !== undefined && (named.tenant ?? tenant) !== tenant)
    throw invalid(`${name}: the filter and the options name different tenants.`);
  // A running job cannot be removed, and the caller should hear that one was left.
  const states = named.state || name === 'remove' ? {} : { states: MOVABLE[name] };
  return { ...toStoreFilter(named), tenant: tenant ?? named.tenant, ...states };
}

type Refusal = 'gone' | 'taken' | StoredJob;

/** One call of cancel, redrive, release or remove. */
class Mover {
  readonly moved: Moved = { count: 0, skipped: 0 };
  readonly #binding: Binding;
  readonly #move: Move;
  readonly #settings: z.output<typeof moveOptions>;
  readonly #policy: Policy;
  readonly #token: string;
  readonly #startedAt: number;
  readonly #revives: boolean;
  /** Members that went with their bundle ahead of their own page. */
  readonly #early = new Set<string>();
  /** The `unique` names that a dry run would have taken. */
  readonly #names = new Set<string>();

  constructor(binding: Binding, move: Move, settings: z.output<typeof moveOptions>, policy: Policy) {
    this.#binding = binding;
    this.#move = move;
    this.#settings = settings;
    this.#policy = policy;
    this.#startedAt = binding.context.store.now();
    this.#token = newId(this.#startedAt);
    this.#revives = move === 'redrive' || move === 'release';
  }

  async one(id: string): Promise<void> {
    const { queue } = this.#binding;
    const job = await findJob(this.#binding, id, this.#settings.tenant);
    if (!job) throw notFound(queue, id);
    if (!canMove(job, { move: this.#move, byId: true })) throw refusal(job, this.#move);
    const refused = (await this.#apply([job], true)).get(id);
    if (refused === 'gone') throw notFound(queue, id);
    if (refused === 'taken') {
      throw new VerdictqError(
        'CONFLICT',
        `Job ${id} cannot run again while another unfinished job holds its unique name. Wait for that one, or cancel it.`,
      );
    }
    if (refused) throw refusal(refused, this.#move);
  }

  async many(wanted: StoreFilter): Promise<void> {
    const { context, queue } = this.#binding;
    const { limit = Number.POSITIVE_INFINITY, rate, dryRun, onProgress } = this.#settings;
    const paced = rate && !this.#revives && !dryRun;
    const step = paced ? Math.min(PAGE, Math.ceil((rate.limit * 100) / rate.per)) : PAGE;
    // Jobs that are added meanwhile must not keep this going for ever.
    const [last] = await context.patiently(() => context.store.list(queue, wanted, { limit: 1, reverse: true }));
    for (let after: string | undefined; last && (after ?? '') < last.id && this.moved.count < limit; ) {
      if (paced) await this.#keepPace();
      const page = { limit: Math.min(step, limit - this.moved.count), after };
      const jobs = await context.patiently(() => context.store.list(queue, wanted, page));
      await this.#apply(
        jobs.filter(({ id }) => id <= last.id && !this.#early.delete(id)),
        false,
      );
      onProgress?.({ ...this.moved });
      after = jobs.length < page.limit ? last.id : jobs.at(-1)?.id;
    }
  }

  async #apply(found: StoredJob[], byId: boolean): Promise<Map<string, Refusal>> {
    const { context, queue } = this.#binding;
    const refused = new Map<string, Refusal>();
    const movable = (job: StoredJob) => canMove(job, { move: this.#move, byId });
    // Each cancel was a decision of its own, which the redrive of a fellow must not undo.
    const leaders = found.filter((job) => movable(job) && job.state !== 'cancelled');
    const fellows = this.#revives
      ? (await withFellows(context, queue, leaders)).filter((job) => !found.includes(job))
      : [];
    for (const { id } of fellows) this.#early.add(id);

    for (let jobs = [...found, ...fellows]; jobs.length > 0; ) {
      for (const job of jobs) if (!movable(job)) refused.set(job.id, job);
      jobs = await (this.#settings.dryRun
        ? this.#rehearse(jobs.filter(movable), refused)
        : this.#write(jobs.filter(movable), refused));
    }
    this.moved.skipped += refused.size;
    return refused;
  }

  /** Answers with the jobs that someone else changed first, as they now are. */
  async #write(jobs: StoredJob[], refused: Map<string, Refusal>): Promise<StoredJob[]> {
    if (jobs.length === 0) return [];
    const { context, queue } = this.#binding;
    const { store, patiently } = context;
    const now = store.now();
    const request = { move: this.#move, token: this.#token, by: this.#settings.by, now };
    const changes = jobs.map((job, at) => {
      const runAt = Math.max(now, this.#dueAt(this.moved.count + at));
      const { next, drop } = applyMove(job, { ...request, runAt }, this.#policy);
      return { job, next: drop ? null : next };
    });
    let repeated = false;
    const written = await patiently((repeat) => {
      repeated = repeat;
      return store.write(queue, changes);
    });
    for (const [at, { id }] of jobs.entries()) if (written[at] === 'taken') refused.set(id, 'taken');
    this.moved.count += written.filter((version) => typeof version === 'number').length;
    const running = new Set(jobs.filter(({ state }) => state === 'running').map(({ id }) => id));
    for (const worker of context.workers)
      if (running.size > 0 && worker.queue === queue) worker.renewals.notice(running);

    const stale = changes.filter((_, at) => written[at] === 'stale');
    const current =
      stale.length > 0
        ? await patiently(() =>
            store.get(
              queue,
              stale.map(({ job }) => job.id),
            ),
          )
        : [];
    return stale.flatMap(({ job: { id }, next }, at) => {
      const job = current[at];
      if (job ? wasMovedBy(job, this.#token) : repeated && next === null) this.moved.count += 1;
      else if (job) return [job];
      else refused.set(id, 'gone');
      return [];
    });
  }

  async #rehearse(jobs: StoredJob[], refused: Map<string, Refusal>): Promise<StoredJob[]> {
    for (const job of jobs) {
      if (this.#revives && job.unique !== '' && (await this.#nameIsTaken(job))) refused.set(job.id, 'taken');
      else this.moved.count += 1;
    }
    return [];
  }

  async #nameIsTaken({ tenant, unique }: StoredJob): Promise<boolean> {
    const { context, queue } = this.#binding;
    const name = `${tenant}\n${unique}`;
    if (this.#names.has(name)) return true;
    this.#names.add(name);
    const holder = await context.patiently(() => context.store.holder(queue, { tenant, unique }));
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
