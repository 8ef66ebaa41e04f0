import { type TenantScope, tenantScope } from '../model/filter.ts';
import { check, name, options, time } from '../model/options.ts';
import type { Control, FailureTally } from '../store/contract.ts';
import { everyLane } from '../worker/backlog.ts';
import type { Context } from '../worker/context.ts';
import type { LiveWorker } from '../worker/presence.ts';
import { type Activity, type ActivityRow, addUp, sliceOf, type VerdictCounts } from './activity.ts';
import { alertsFor, type Observation, type Thresholds } from './alert-rules.ts';
import { surveyQueue } from './failure-survey.ts';
import { describeLane, type LaneStatus } from './lane-status.ts';
import { RaisedAlerts } from './raised-alerts.ts';
import type { FailureGroup, Health } from './report.ts';

export interface HealthOptions extends TenantScope {
  queue?: string;
  /** Leaves out failures from before this time. */
  since?: Date;
}

/** What a health report is made from. */
export interface Sources {
  context: Context;
  activity: Activity;
  thresholds: Thresholds;
}

const MAX_LANES_READ = 10_000;
const MAX_LANES_SHOWN = 100;
const THROUGHPUT_OVER = 60_000;
const QUEUES_AT_ONCE = 8;

const healthOptions = options({ queue: name.optional(), ...tenantScope.shape, since: time.optional() });

export async function health(sources: Sources, given: HealthOptions = {}): Promise<Health> {
  const { context, activity, thresholds } = sources;
  const { queue: only, tenant, since } = check(healthOptions, given, 'health');
  const now = context.store.now();
  const [queues, workers, recent, raised] = await Promise.all([
    only === undefined ? context.patiently(() => context.store.queues()) : [only],
    context.presence.live(only),
    activity.rows(now - THROUGHPUT_OVER),
    new RaisedAlerts(context).list(tenant),
  ]);

  const seen: Observation[] = [];
  for (const waiting = queues.toSorted(); waiting.length > 0; ) {
    const some = waiting.splice(0, QUEUES_AT_ONCE);
    seen.push(
      ...(await Promise.all(some.map((queue) => observe(sources, queue, { tenant, since, now, workers, recent })))),
    );
  }
  // A tenant learns nothing of queues in which it has no job.
  const shown = seen.filter(
    ({ health }) => tenant === undefined || only !== undefined || Object.values(health.counts).some(Boolean),
  );
  return {
    asOf: new Date(now),
    queues: shown.map(({ health }) => health),
    failures: shown.flatMap(({ failures }) => failures).sort((one, other) => other.count - one.count),
    alerts: [
      ...shown.flatMap((queue) => alertsFor(queue, thresholds, now)),
      ...raised.filter(({ queue }) => queue === (only ?? queue)),
    ],
  };
}

interface Fleet {
  tenant: string | undefined;
  since: number | undefined;
  now: number;
  workers: LiveWorker[];
  recent: ActivityRow[];
}

async function observe({ context, activity, thresholds }: Sources, queue: string, fleet: Fleet): Promise<Observation> {
  const { store, patiently } = context;
  const { tenant, since, now } = fleet;
  const [counts, survey, control] = await Promise.all([
    patiently(() => store.count(queue, { tenant })),
    surveyQueue(context, queue, { tenant, since }, now - thresholds.window),
    patiently(() => store.getControl(queue)),
  ]);
  const [{ closed, brokenLanes }, fatal] = await Promise.all([
    readLanes(context, queue, tenant, control),
    fatalAmong(context, queue, survey.failures),
  ]);
  const readyIn = (lanes: LaneStatus[]) => lanes.reduce((jobs, { ready }) => jobs + ready, 0);

  const workers = fleet.workers.filter((worker) => worker.queue === queue);
  const rows = fleet.recent.filter((row) => row.queue === queue);
  const verdicts = rows
    .filter((row) => row.tenant === (tenant ?? row.tenant))
    .reduce<VerdictCounts>((sum, row) => addUp(sum, row.verdicts), {});
  const runs = Object.values(verdicts).reduce((sum, some) => sum + some, 0);
  const oldestReadyAge = survey.oldestReadyAt === undefined ? undefined : Math.max(0, now - survey.oldestReadyAt);
  const quietFrom = sliceOf(now - thresholds.notMovingAfter);
  const movedIn = (some: ActivityRow[]) => some.some((row) => row.queue === queue && row.at >= quietFrom);
  // The longer look back is paid for only by a queue that seems stuck.
  const moved =
    (oldestReadyAge ?? 0) < thresholds.notMovingAfter || movedIn(rows) || movedIn(await activity.rows(quietFrom));

  return {
    health: {
      queue,
      counts,
      paused: control.paused,
      oldestReadyAge,
      throughput: { perSecond: (runs * 1000) / (now - sliceOf(now - THROUGHPUT_OVER)), verdicts },
      workers:
        tenant === undefined
          ? workers.map(({ queue: _, ...worker }) => ({
              ...worker,
              startedAt: new Date(worker.startedAt),
              seenAt: new Date(worker.seenAt),
            }))
          : undefined,
      closedLanes: closed.toSorted((one, other) => other.ready - one.ready).slice(0, MAX_LANES_SHOWN),
    },
    failures: survey.failures.map((tally) => toGroup(queue, tally)),
    fatal,
    brokenLanes,
    readyInPausedLanes: readyIn(closed.filter((lane) => lane.closed === 'paused')),
    readyInClosedLanes: readyIn(closed.filter((lane) => lane.closed !== 'full')),
    workers: workers.length,
    moved,
  };
}

async function readLanes(context: Context, queue: string, tenant: string | undefined, control: Control) {
  const closed: LaneStatus[] = [];
  const brokenLanes: LaneStatus[] = [];
  let read = 0;
  for await (const lane of everyLane(context, queue, tenant)) {
    const now = context.store.now();
    const status = describeLane(lane, control, now);
    if (status.closed) closed.push(status);
    // Between a cooldown's end and the next probe the lane is open, and the alert must not flap.
    if (status.broken && (lane.ready + lane.scheduled + lane.running > 0 || lane.coolUntil > now))
      brokenLanes.push(status);
    if (++read === MAX_LANES_READ) break;
  }
  return { closed, brokenLanes };
}

async function fatalAmong(
  { store, patiently }: Context,
  queue: string,
  failures: FailureTally[],
): Promise<Set<string>> {
  const ids = failures.filter(({ latest }) => latest.kind === 'failing').map(({ latest }) => latest.id);
  const samples = ids.length > 0 ? await patiently(() => store.get(queue, ids)) : [];
  return new Set(samples.flatMap((job) => (job?.state === 'dead' ? job.fingerprint : [])));
}

function toGroup(queue: string, { fingerprint, count, neverTried, firstSeen, latest }: FailureTally): FailureGroup {
  return {
    queue,
    kind: latest.kind,
    fingerprint,
    code: latest.code || undefined,
    message: latest.message,
    count,
    neverTried,
    firstSeen: new Date(firstSeen),
    lastSeen: new Date(latest.failedAt),
    sampleId: latest.id,
  };
}
