import type { Counts, Kind } from '../model/job.ts';
import type { VerdictCounts } from './activity.ts';
import type { LaneStatus } from './lane-status.ts';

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

export interface WorkerStatus {
  id: string;
  concurrency: number;
  running: number;
  tags: string[];
  startedAt: Date;
  seenAt: Date;
}

export interface QueueHealth {
  queue: string;
  counts: Counts;
  paused: boolean;
  /** For how many milliseconds the oldest ready job has been due. */
  oldestReadyAge?: number;
  /** Runs that ended in the last minute or so, across the fleet. */
  throughput: { perSecond: number; verdicts: VerdictCounts };
  /** Those heard from in the last 18 seconds. A report for one tenant leaves them out. */
  workers?: WorkerStatus[];
  /** The 100 with the most ready jobs, among the queue's first 10,000 lanes. */
  closedLanes: LaneStatus[];
}

export const ALERT_KINDS = [
  'misconfigured',
  'transport_failing',
  'rejections',
  'handler_failing',
  'crashes',
  'no_worker',
  'not_moving',
  'breaker_open',
  'endpoint_disabled',
] as const;

export type AlertKind = (typeof ALERT_KINDS)[number];

export interface Alert {
  /** The same for as long as the cause is, in every process. */
  id: string;
  kind: AlertKind;
  queue: string;
  /** The cause. */
  message: string;
  /** What to do about it. */
  next: string;
  /** For an alert on failures: selects their jobs in a filter. */
  fingerprint?: string;
  /** For an alert on one lane or endpoint. */
  tenant?: string;
  key?: string;
}

export interface Health {
  asOf: Date;
  queues: QueueHealth[];
  /** The largest first, at most 100 for each queue. */
  failures: FailureGroup[];
  alerts: Alert[];
}
