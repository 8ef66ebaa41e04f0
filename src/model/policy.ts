import { z } from 'zod';
import type { Backoff, BackoffFunction } from './backoff.ts';
import type { Duration } from './duration.ts';
import { type GateLimits, NO_LIMITS } from './gate.ts';
import type { FinalState } from './job.ts';
import { type QueueLimits, queueLimits, toGateLimits } from './limits.ts';
import { count, duration, options, positiveDuration } from './options.ts';

export interface PolicyOptions extends QueueLimits {
  /** Attempts before a job is `dead` with cause `exhausted`. Default 10. */
  maxAttempts?: number;
  /** The waits between attempts; the last repeats. Default: 1 s, tripling each time, up to 1 h. */
  backoff?: Duration | readonly Duration[] | BackoffFunction;
  /** Spreads each backoff by up to this fraction either way. Default 0.2; 0 makes it exact. */
  jitter?: number;
  /** How long a run may take. Default 15 min. */
  timeout?: Duration;
  /** Lost runs before a job is `dead` with cause `crashed`. Default 3. */
  maxLosses?: number;
  /** The most jobs in one bundle. Default 1,000, which is also the limit. */
  maxBundle?: number;
  /**
   * How long a job stays in each final state; 0 drops it at once.
   * Default: succeeded 1 day, suppressed and cancelled 7 days, dead 30 days, parked `'forever'`.
   */
  keep?: Partial<Record<FinalState, Duration>>;
}

/** A queue's rules with every default filled in. Lengths are milliseconds. */
export interface Policy extends QueueLimits<number> {
  maxAttempts: number;
  backoff: Backoff;
  jitter: number;
  timeout: number;
  maxLosses: number;
  maxBundle: number;
  keep: Record<FinalState, number | 'forever'>;
}

/** A function cannot be stored, so the published policy only says that there is one. */
export type PublishedPolicy = Omit<Policy, 'backoff'> & { backoff: 'exponential' | 'custom' | number[] };

/** The two layers of a queue's rules: what its workers published, and the operator's above it. */
export interface Layers {
  policy?: PublishedPolicy;
  override?: QueueLimits<number>;
}

export const MAX_BUNDLE = 1000;

/** Tries `special` first and otherwise answers with `schema`, so that a fault gets the message of `schema`. */
function unless<Special, Schema extends z.ZodType>(special: (value: unknown) => value is Special, schema: Schema) {
  return z.unknown().transform((value, context): Special | z.output<Schema> => {
    if (special(value)) return value;
    const result = schema.safeParse(value);
    for (const { message, path } of result.error?.issues ?? []) context.addIssue({ code: 'custom', message, path });
    return result.success ? result.data : z.NEVER;
  });
}

const keep = (fallback: string) => unless((value) => value === 'forever', duration).prefault(fallback);

const steps = z.preprocess(
  (value) => (Array.isArray(value) ? value : [value]),
  z.array(duration).min(1, 'needs at least one duration').max(100, 'may have at most 100 steps'),
);

export const policyOptions = options({
  ...queueLimits.shape,
  maxAttempts: count.default(10),
  backoff: unless(
    (value): value is BackoffFunction | 'exponential' => typeof value === 'function' || value === 'exponential',
    steps,
  ).prefault('exponential'),
  jitter: z.number().min(0).max(1).default(0.2),
  timeout: positiveDuration.prefault('15m'),
  maxLosses: count.default(3),
  maxBundle: count.max(MAX_BUNDLE).default(MAX_BUNDLE),
  keep: options({
    succeeded: keep('1d'),
    dead: keep('30d'),
    parked: keep('forever'),
    suppressed: keep('7d'),
    cancelled: keep('7d'),
  }).prefault({}),
});

export const DEFAULT_POLICY: Policy = policyOptions.parse({});

export function toPublished(policy: Policy): PublishedPolicy {
  return { ...policy, backoff: typeof policy.backoff === 'function' ? 'custom' : policy.backoff };
}

/** The latest published policy wins. The reader's own serves where none is published, and for a backoff function. */
export function adopt(published: PublishedPolicy | undefined, own: Policy): Policy {
  if (!published) return own;
  return { ...published, backoff: published.backoff === 'custom' ? own.backoff : published.backoff };
}

export function readLayers(text: string): Layers {
  return text === '' ? {} : JSON.parse(text);
}

export function gateLimitsOf({ policy, override }: Layers): { limits: GateLimits; perLane: GateLimits } {
  return {
    limits: { ...NO_LIMITS, ...toGateLimits(policy), ...toGateLimits(override) },
    perLane: { ...NO_LIMITS, ...toGateLimits(policy?.perLane), ...toGateLimits(override?.perLane) },
  };
}
