import type { z } from 'zod';
import type { Duration } from './duration.ts';
import { type History, writeHistory } from './history.ts';
import { newId } from './id.ts';
import type { NewJob } from './job.ts';
import { count, duration, label, name, options, positiveDuration, time, whole } from './options.ts';

export interface JobOptions {
  /** Scopes `key`, `idempotencyKey`, `unique` and `bundle`, and hides the job from other tenants. */
  tenant?: string;
  /** With `tenant`, names the job's lane. */
  key?: string;
  /** From -100 to 100; higher runs first within a lane. Default 0. */
  priority?: number;
  delay?: Duration;
  runAt?: Date;
  /** A job that has not started this long after it falls due is `dead` with cause `expired`. */
  ttl?: Duration;
  /** In place of the queue's, for this job. */
  maxAttempts?: number;
  /** While a job with this key is kept, another add gives its id and `added: false`. */
  idempotencyKey?: string;
  /** A name that at most one unfinished job holds. Another add gives that job's id and `added: false`. */
  unique?: string;
  /** Jobs of this name that have not yet run go together, in one handler call, when one falls due. */
  bundle?: string;
  /** An indexed label for a fan-out. */
  group?: string;
}

export const jobOptions = options({
  tenant: name.optional(),
  key: label.optional(),
  priority: whole(-100, 100).optional(),
  delay: duration.optional(),
  runAt: time.optional(),
  ttl: positiveDuration.optional(),
  maxAttempts: count.optional(),
  idempotencyKey: label.optional(),
  unique: label.optional(),
  bundle: label.optional(),
  group: label.optional(),
});

export type CheckedJobOptions = z.output<typeof jobOptions>;

export function newJob(
  data: string,
  given: CheckedJobOptions,
  { delivery, trace }: Pick<History, 'delivery' | 'trace'>,
  now: number,
): NewJob {
  const { maxAttempts, ttl } = given;
  const runAt = given.runAt ?? now + (given.delay ?? 0);
  return {
    id: newId(now),
    tenant: given.tenant ?? '',
    key: given.key ?? '',
    group: given.group ?? '',
    priority: given.priority ?? 0,
    idempotencyKey: given.idempotencyKey ?? '',
    unique: given.unique ?? '',
    bundle: given.bundle ?? '',
    createdAt: now,
    data,
    state: runAt > now ? 'scheduled' : 'ready',
    runAt,
    changedAt: now,
    expiresAt: ttl ? runAt + ttl : 0,
    solo: false,
    tried: false,
    sent: delivery ? 'no' : '',
    cause: '',
    code: '',
    kind: '',
    fingerprint: '',
    message: '',
    failedAt: 0,
    history: maxAttempts || ttl || delivery || trace ? writeHistory({ maxAttempts, ttl, delivery, trace }) : '',
    bundleId: '',
  };
}
