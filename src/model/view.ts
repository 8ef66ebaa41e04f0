import { type JobError, readHistory, type StoredAction } from './history.ts';
import { type Cause, isFinal, type Kind, type Sent, type State, type StoredJob } from './job.ts';
import type { Policy } from './policy.ts';
import type { Verdict } from './verdict.ts';

/** One run of a job. */
export interface Run {
  verdict: Verdict;
  startedAt: Date;
  finishedAt: Date;
  worker: string;
  error?: JobError;
  sent?: Sent;
  /** What the handler gave to `job.note`. */
  detail?: unknown;
  /** From verdictq itself, such as why the result was dropped. */
  note?: string;
}

/** Something that an operator did to a job. */
export interface Action {
  action: StoredAction['action'];
  at: Date;
  by?: string;
}

/** A job as it stood when it was read. */
export interface Job<Data = unknown> {
  id: string;
  queue: string;
  state: State;
  data: Data;
  tenant?: string;
  key?: string;
  group?: string;
  priority: number;
  idempotencyKey?: string;
  unique?: string;
  bundleName?: string;
  /** Set by the first claim of a job that has a bundle name. */
  bundleId?: string;
  /** Finished runs that really tried. It never goes down, and 0 on a job that is not running means never tried. */
  attempts: number;
  maxAttempts: number;
  /** The first run and the latest, oldest first. */
  runs: Run[];
  /** How many runs are left out of `runs`, after the first. */
  omittedRuns: number;
  /** The latest 20 moves by operators. */
  actions: Action[];
  /** The latest failure, until the job succeeds or is revived. */
  error?: JobError;
  cause?: Cause;
  kind?: Kind;
  fingerprint?: string;
  /** The strongest wire evidence of all runs. */
  sent?: Sent;
  result?: unknown;
  progress?: unknown;
  /** The names of the steps that are done. */
  steps: string[];
  /** Who is running it. */
  worker?: string;
  cancelRequested: boolean;
  createdAt: Date;
  runAt: Date;
  changedAt: Date;
  expiresAt?: Date;
  finishedAt?: Date;
}

export function toJob<Data>(queue: string, job: StoredJob, policy: Policy, now: number): Job<Data> {
  const history = readHistory(job.history);
  return {
    id: job.id,
    queue,
    state: job.state === 'scheduled' && job.runAt <= now ? 'ready' : job.state,
    data: JSON.parse(job.data),
    tenant: job.tenant || undefined,
    key: job.key || undefined,
    group: job.group || undefined,
    priority: job.priority,
    idempotencyKey: job.idempotencyKey || undefined,
    unique: job.unique || undefined,
    bundleName: job.bundle || undefined,
    bundleId: job.bundleId || undefined,
    attempts: history.attempts ?? 0,
    maxAttempts: history.maxAttempts ?? policy.maxAttempts,
    runs:
      history.runs?.map(({ token: _, ...run }) => ({
        ...run,
        startedAt: new Date(run.startedAt),
        finishedAt: new Date(run.finishedAt),
      })) ?? [],
    omittedRuns: history.omittedRuns ?? 0,
    actions: history.actions?.map(({ action, at, by }) => ({ action, at: new Date(at), by })) ?? [],
    error: history.error,
    cause: job.cause || undefined,
    kind: job.kind || undefined,
    fingerprint: job.fingerprint || undefined,
    sent: job.sent || undefined,
    result: history.result,
    progress: history.progress,
    steps: history.steps?.map(({ name }) => name) ?? [],
    worker: job.lease?.worker,
    cancelRequested: history.cancelRequested ?? false,
    createdAt: new Date(job.createdAt),
    runAt: new Date(job.runAt),
    changedAt: new Date(job.changedAt),
    expiresAt: job.expiresAt ? new Date(job.expiresAt) : undefined,
    finishedAt: isFinal(job.state) ? new Date(job.changedAt) : undefined,
  };
}
