// The library scopes what it reads by tenant. These take out what is left of the fleet in its answers.
import type { z } from 'zod';
import type { JobError } from '../model/history.ts';
import type { Job } from '../model/view.ts';
import type { Health } from '../operations/report.ts';
import type { Grant } from './access.ts';
import type * as outputs from './schemas/outputs.ts';

/** A worker's id names a host, a stack names its files, and `by` names an operator. */
export function jobFor(grant: Grant, job: Job): z.output<typeof outputs.job> {
  if (grant.tenant === undefined) return job;
  const withoutStack = (error: JobError | undefined) => error && { ...error, stack: undefined };
  return {
    ...job,
    worker: undefined,
    error: withoutStack(job.error),
    runs: job.runs.map((run) => ({ ...run, worker: undefined, error: withoutStack(run.error) })),
    actions: job.actions.map(({ action, at }) => ({ action, at })),
  };
}

export function healthFor(grant: Grant, health: Health): z.output<typeof outputs.health> {
  if (grant.tenant === undefined) return health;
  return {
    ...health,
    queues: health.queues.map((queue) => ({ ...queue, paused: undefined })),
    alerts: health.alerts.filter(({ kind }) => kind !== 'no_worker' && kind !== 'not_moving'),
  };
}
