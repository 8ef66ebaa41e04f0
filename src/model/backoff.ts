import { type Duration, readDuration } from './duration.ts';

/** Given how many transient failures the job has had, from 1, and the latest error. */
export type BackoffFunction = (failures: number, error: unknown) => Duration;
export type Backoff = 'exponential' | number[] | BackoffFunction;

const HOUR = 3_600_000;

/** The wait after a transient failure. `chance` is in [0, 1) and spreads it by up to `jitter` either way. */
export function backoffDelay(
  policy: { backoff: Backoff; jitter: number },
  failures: number,
  error: unknown,
  chance: number,
): number {
  const base = chosen(policy.backoff, failures, error) ?? Math.min(1000 * 3 ** (failures - 1), HOUR);
  return Math.round(base * (1 + policy.jitter * (2 * chance - 1)));
}

function chosen(backoff: Backoff, failures: number, error: unknown): number | undefined {
  if (backoff === 'exponential') return undefined;
  if (Array.isArray(backoff)) return backoff[Math.min(failures, backoff.length) - 1];
  try {
    return readDuration(backoff(failures, error));
  } catch {
    // A broken backoff function must not cost the job its verdict.
    return undefined;
  }
}
