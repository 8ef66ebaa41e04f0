import { createHash } from 'node:crypto';
import type { z } from 'zod';
import type { Duration } from '../model/duration.ts';
import type { Kind } from '../model/job.ts';
import { duration, options, positiveDuration } from '../model/options.ts';
import type { LaneStatus } from './lane-status.ts';
import type { Alert, AlertKind, FailureGroup, QueueHealth } from './report.ts';

export interface AlertOptions {
  /** An alert on failures clears this long after the latest, except that parked jobs always alert. Default 1 h. */
  window?: Duration;
  /** How long ready jobs may wait with no worker alive. Default 0. */
  noWorkerAfter?: Duration;
  /** How long ready jobs may wait while no run ends. Default 5 min, at most 15. */
  notMovingAfter?: Duration;
  /** How often `onAlert` looks. Default 5 s. */
  every?: Duration;
}

export const alertOptions = options({
  window: positiveDuration.prefault('1h'),
  noWorkerAfter: duration.default(0),
  notMovingAfter: positiveDuration
    .refine((length) => length <= 15 * 60_000, 'may be at most 15 minutes')
    .prefault('5m'),
  every: positiveDuration.prefault('5s'),
});

export type Thresholds = z.output<typeof alertOptions>;

/** What the rules see of one queue. */
export interface Observation {
  health: QueueHealth;
  failures: FailureGroup[];
  /** The fingerprints whose latest failure was a job's last. */
  fatal: ReadonlySet<string>;
  brokenLanes: LaneStatus[];
  readyInPausedLanes: number;
  /** Behind a pause, hold, breaker, rate or head in backoff: waiting for a known reason. */
  readyInClosedLanes: number;
  workers: number;
  /** Whether any run of the queue ended within `notMovingAfter`. */
  moved: boolean;
}

/** A few handler errors that are still being retried are ordinary. */
const MANY_FAILING = 10;

const ON_FAILURES: Partial<Record<Kind, { kind: AlertKind; what: string; next: string }>> = {
  misconfigured: {
    kind: 'misconfigured',
    what: 'could not be tried',
    next: 'Fix the configuration, then release these jobs.',
  },
  transport: {
    kind: 'transport_failing',
    what: 'did not get through',
    next: 'Check the receiver and the network. Retries go on by themselves; redrive the jobs that have run out of them.',
  },
  rejected: {
    kind: 'rejections',
    what: 'failed permanently',
    next: 'Retrying as they are cannot help. Fix the cause and redrive these jobs, or remove them.',
  },
  failing: {
    kind: 'handler_failing',
    what: 'failed in the handler',
    next: 'Read the stack of a sample job. Once it is fixed, redrive the jobs that have run out of retries.',
  },
  crashed: {
    kind: 'crashes',
    what: 'lost a worker in mid-run',
    next: 'Look for a crash, a blocked event loop or a short grace period in the worker that the runs name, then redrive the dead jobs.',
  },
};

export function alertId(kind: AlertKind, queue: string, ...subject: (string | undefined)[]): string {
  return `${kind}-${createHash('sha256')
    .update(JSON.stringify([queue, ...subject]))
    .digest('hex')
    .slice(0, 16)}`;
}

export function alertsFor(seen: Observation, thresholds: Thresholds, now: number): Alert[] {
  const { queue } = seen.health;
  return [
    ...seen.failures.flatMap((group) => onFailures(group, seen, now - thresholds.window) ?? []),
    ...seen.brokenLanes.map((lane) => onBreaker(queue, lane)),
    ...[onBacklog(seen, thresholds) ?? []].flat(),
  ];
}

/** Parked jobs wait for a person, so their failure does not age. */
export function isCurrent(kind: Kind, lastSeen: number, recent: number): boolean {
  return kind === 'misconfigured' || lastSeen >= recent;
}

function onFailures(group: FailureGroup, { fatal }: Observation, recent: number): Alert | undefined {
  const { queue, fingerprint, count, code, message } = group;
  const rule = ON_FAILURES[group.kind];
  if (!rule || !isCurrent(group.kind, group.lastSeen.getTime(), recent)) return undefined;
  if (group.kind === 'failing' && count < MANY_FAILING && !fatal.has(fingerprint)) return undefined;
  const { kind, what, next } = rule;
  const cause = code ? `${message} (${code})` : message;
  return {
    id: alertId(kind, queue, fingerprint),
    kind,
    queue,
    fingerprint,
    message: `${jobs(count)} ${what}: ${cause}`,
    next,
  };
}

function onBreaker(queue: string, { tenant, key, failures, ready }: LaneStatus): Alert {
  const lane = [tenant, key].filter(Boolean).join('/') || 'with no key';
  return {
    id: alertId('breaker_open', queue, tenant, key),
    kind: 'breaker_open',
    queue,
    tenant,
    key,
    message: `The breaker of lane ${lane} is open after ${failures} failures in a row, with ${jobs(ready)} behind it`,
    next: 'Fix what the lane calls. The first probe that succeeds opens the lane, and the jobs behind it spend no attempts meanwhile.',
  };
}

function onBacklog(seen: Observation, thresholds: Thresholds): Alert | undefined {
  const { queue, counts, paused, oldestReadyAge = 0 } = seen.health;
  const alert = (kind: AlertKind, message: string, next: string) => ({
    id: alertId(kind, queue),
    kind,
    queue,
    message,
    next,
  });
  const waiting = counts.ready - (seen.workers === 0 ? seen.readyInPausedLanes : seen.readyInClosedLanes);
  if (paused || waiting <= 0) return undefined;
  if (seen.workers === 0) {
    if (oldestReadyAge < thresholds.noWorkerAfter) return undefined;
    const next = 'Start a worker for this queue, and check that it uses the same store and namespace.';
    return alert('no_worker', `No worker is alive, with ${jobs(waiting)} ready`, next);
  }
  if (seen.moved || oldestReadyAge < thresholds.notMovingAfter) return undefined;
  return alert(
    'not_moving',
    `No run has ended for ${Math.round(thresholds.notMovingAfter / 1000)} s, with ${jobs(waiting)} ready and ${counts.running} running`,
    `Look at the running jobs for a hung handler, and at the queue's limits. A shorter timeout frees slots sooner.`,
  );
}

function jobs(count: number): string {
  return count === 1 ? '1 job' : `${count.toLocaleString('en')} jobs`;
}
