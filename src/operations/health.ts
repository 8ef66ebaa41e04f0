import { tenantScope } from '../model/filter.ts';
import type { Counts, Kind } from '../model/job.ts';
import { check, name, options, time } from '../model/options.ts';
import type { Context } from '../worker/context.ts';

export interface HealthOptions {
  queue?: string;
  tenant?: string;
  /** Leaves out failures from before this time. */
  since?: Date;
}

/** Unresolved failures with one cause. */
export interface FailureGroup {
  queue: string;
  /** Who must act: `misconfigured`, `rejected`, `transport`, `failing`, `crashed` or `expired`. */
  kind: Kind;
  /** Selects this group in a filter. */
  fingerprint: string;
  code?: string;
  /** Of the latest failure. */
  message: string;
  count: number;
  /** How many have `attempts: 0`. */
  neverTried: number;
  firstSeen: Date;
  lastSeen: Date;
  sampleId: string;
}

export interface QueueHealth {
  queue: string;
  counts: Counts;
}

export interface Health {
  asOf: Date;
  queues: QueueHealth[];
  /** The largest first, at most 100 for each queue. */
  failures: FailureGroup[];
  alerts: never[];
}

const MAX_GROUPS = 100;

const healthOptions = options({ queue: name.optional(), ...tenantScope.shape, since: time.optional() });

export async function health({ store, patiently }: Context, given: HealthOptions = {}): Promise<Health> {
  const { queue: only, tenant, since } = check(healthOptions, given, 'health');
  const report: Health = { asOf: new Date(store.now()), queues: [], failures: [], alerts: [] };
  for (const queue of only === undefined ? (await patiently(() => store.queues())).sort() : [only]) {
    const [counts, { failures }] = await Promise.all([
      patiently(() => store.count(queue, { tenant })),
      patiently(() => store.survey(queue, { tenant, since, limit: MAX_GROUPS })),
    ]);
    if (tenant !== undefined && only === undefined && !Object.values(counts).some(Boolean)) continue;
    report.queues.push({ queue, counts });
    for (const { fingerprint, count, neverTried, firstSeen, latest } of failures) {
      const { kind, code, message, id: sampleId } = latest;
      const seen = { firstSeen: new Date(firstSeen), lastSeen: new Date(latest.failedAt) };
      report.failures.push({
        queue,
        kind,
        fingerprint,
        code: code || undefined,
        message,
        count,
        neverTried,
        ...seen,
        sampleId,
      });
    }
  }
  report.failures.sort((one, other) => other.count - one.count);
  return report;
}
