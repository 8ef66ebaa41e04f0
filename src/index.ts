export type { Added } from './client/add-buffer.ts';
export type { AddOptions, JobToAdd } from './client/adding.ts';
export type { Client } from './client/client.ts';
export { type ConnectOptions, connect } from './client/connect.ts';
export type { JobPage, ListOptions } from './client/inspecting.ts';
export type { Lane, LanePage, LanePolicy, LanesOptions } from './client/lanes.ts';
export type { Moved, MoveOptions, Target } from './client/moving.ts';
export type { Queue, QueueOptions } from './client/queue.ts';
export type { QueuePolicy } from './client/rules.ts';
export type { Schedule } from './client/schedules.ts';
export type { WaitOptions } from './client/waiting.ts';
export type { Duration } from './model/duration.ts';
export { type ErrorCode, VerdictqError } from './model/errors.ts';
export type { Filter } from './model/filter.ts';
export type { JobError } from './model/history.ts';
export type { Cause, Counts, Kind, Sent, State } from './model/job.ts';
export type { LaneLimits, QueueLimits, Rate } from './model/limits.ts';
export type { Classification } from './model/outcome.ts';
export type { ScheduleOptions } from './model/schedule.ts';
export {
  PermanentFailure,
  Snooze,
  Suppressed,
  TransientFailure,
  Undeliverable,
  type Verdict,
} from './model/verdict.ts';
export type { Action, Job, Run } from './model/view.ts';
export type { ActivityOptions, ActivityPoint } from './operations/activity.ts';
export type { AlertOptions } from './operations/alert-rules.ts';
export type { AlertEvent } from './operations/alert-watch.ts';
export type { HealthOptions } from './operations/health.ts';
export type { LaneStatus } from './operations/lane-status.ts';
export type { Alert, AlertKind, FailureGroup, Health, QueueHealth, WorkerStatus } from './operations/report.ts';
export type { Finding } from './store/contract.ts';
export type { Logger } from './store/opening.ts';
export type {
  ActiveJob,
  BatchHandler,
  BatchOptions,
  Bundle,
  Handler,
  Middleware,
  WorkOptions,
} from './worker/handler.ts';
export type { StopOptions, Worker } from './worker/worker.ts';
