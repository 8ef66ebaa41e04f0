import { type TenantScope, tenantScope } from '../model/filter.ts';
import { newId } from '../model/id.ts';
import { check, name, options, time } from '../model/options.ts';
import type { Verdict } from '../model/verdict.ts';
import { Records } from '../store/records.ts';
import type { Context, Settled } from '../worker/context.ts';

export type VerdictCounts = Partial<Record<Verdict, number>>;

export interface ActivityOptions extends TenantScope {
  queue?: string;
  /** Default and at most: 15 minutes ago. */
  since?: Date;
}

/** The verdicts that the fleet wrote in the ten seconds from `at`. */
export interface ActivityPoint {
  at: Date;
  verdicts: VerdictCounts;
}

export interface ActivityRow {
  at: number;
  queue: string;
  tenant: string;
  verdicts: VerdictCounts;
}

export const SLICE = 10_000;
const KEPT_FOR = 15 * 60_000;
const SHARE_AFTER = 2000;
const TIDY_EVERY = 60_000;
/** Keeps a record within its size limit, even with the longest names. */
const ROWS_PER_RECORD = 400;

const activityOptions = options({ ...tenantScope.shape, queue: name.optional(), since: time.optional() });

/** Counts this client's verdicts and shares them through records. An idle client writes nothing. */
export class Activity {
  /** Since this client connected, by queue. */
  readonly totals = new Map<string, { verdicts: VerdictCounts; milliseconds: number }>();
  readonly #context: Context;
  readonly #records: Records<ActivityRow[]>;
  readonly #id: string;
  readonly #slices = new Map<number, Map<string, ActivityRow>>();
  readonly #unshared = new Set<number>();
  #latest: ActivityRow | undefined;
  #timer: NodeJS.Timeout | undefined;
  #sharing: Promise<void> = Promise.resolve();
  #tidiedAt = 0;

  constructor(context: Context) {
    this.#context = context;
    this.#records = new Records(context, 'activity');
    this.#id = newId(context.store.now());
    context.events.on('settled', (settled) => this.#count(settled));
    context.beforeClose.add(() => this.#share());
  }

  /** Every slice from `since` to now, oldest first, the empty ones too. */
  async points(given: ActivityOptions = {}): Promise<ActivityPoint[]> {
    const { queue, tenant, since = 0 } = check(activityOptions, given, 'activity');
    const now = this.#context.store.now();
    const from = sliceOf(Math.max(since, now - KEPT_FOR));
    const points = new Map<number, VerdictCounts>();
    for (let at = from; at <= now; at += SLICE) points.set(at, {});
    for (const row of await this.rows(from)) {
      const point = points.get(row.at);
      if (point && (queue ?? row.queue) === row.queue && (tenant ?? row.tenant) === row.tenant)
        addUp(point, row.verdicts);
    }
    return [...points].map(([at, verdicts]) => ({ at: new Date(at), verdicts }));
  }

  /** The fleet's rows from the slice that holds `since`. Other clients' are up to two seconds behind. */
  async rows(since: number): Promise<ActivityRow[]> {
    const from = sliceOf(since);
    const rows: ActivityRow[] = [];
    for await (const { value, cursor } of this.#records.scan([], { after: `activity.${from}` })) {
      if (!cursor.includes(this.#id)) rows.push(...value);
    }
    for (const [at, slice] of this.#slices) if (at >= from) for (const row of slice.values()) rows.push(row);
    return rows;
  }

  #count({ queue, job, next, verdict }: Settled): void {
    if (!verdict) return;
    const { verdicts } = this.#row(sliceOf(next.changedAt), queue, job.tenant);
    verdicts[verdict] = (verdicts[verdict] ?? 0) + 1;
    const total = this.totals.get(queue) ?? { verdicts: {}, milliseconds: 0 };
    total.verdicts[verdict] = (total.verdicts[verdict] ?? 0) + 1;
    total.milliseconds += Math.max(0, next.changedAt - job.changedAt);
    this.totals.set(queue, total);
  }

  #row(at: number, queue: string, tenant: string): ActivityRow {
    if (this.#latest?.at === at && this.#latest.queue === queue && this.#latest.tenant === tenant) return this.#latest;
    const slice = this.#slices.get(at) ?? new Map<string, ActivityRow>();
    const key = `${queue}\n${tenant}`;
    this.#latest = slice.get(key) ?? { at, queue, tenant, verdicts: {} };
    this.#slices.set(at, slice.set(key, this.#latest));
    this.#unshared.add(at);
    this.#timer ??= setTimeout(() => void this.#share(), SHARE_AFTER).unref();
    return this.#latest;
  }

  #share(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#latest = undefined;
    this.#sharing = this.#sharing
      .then(() => this.#write())
      .catch((err) => this.#context.logger.debug({ err }, 'Could not share the counts of verdicts'));
    return this.#sharing;
  }

  async #write(): Promise<void> {
    const now = this.#context.store.now();
    for (const at of this.#slices.keys()) if (at < now - KEPT_FOR - SLICE) this.#slices.delete(at);
    const writes = [...this.#unshared].flatMap((at) => {
      const rows = [...(this.#slices.get(at)?.values() ?? [])];
      return Array.from({ length: Math.ceil(rows.length / ROWS_PER_RECORD) }, (_, part) => ({
        path: [String(at), `${this.#id}-${part}`],
        value: rows.slice(part * ROWS_PER_RECORD, (part + 1) * ROWS_PER_RECORD),
      }));
    });
    this.#unshared.clear();
    this.#latest = undefined;
    if (writes.length === 0) return;
    await this.#records.putMany(writes);
    if (now - this.#tidiedAt < TIDY_EVERY) return;
    this.#tidiedAt = now;
    const old: { path: string[]; value: null }[] = [];
    for await (const { key } of this.#records.scanText([])) {
      const path = key.split('.').slice(1);
      if (Number(path[0]) >= now - KEPT_FOR - SLICE || old.push({ path, value: null }) >= 1000) break;
    }
    if (old.length > 0) await this.#records.putMany(old);
  }
}

export function sliceOf(at: number): number {
  return at - (at % SLICE);
}

export function addUp(total: VerdictCounts, more: VerdictCounts): VerdictCounts {
  for (const [verdict, runs] of Object.entries(more) as [Verdict, number][])
    total[verdict] = (total[verdict] ?? 0) + runs;
  return total;
}
