import ms from 'ms';
import { invalid } from './errors.ts';

/** Milliseconds, or text such as `'250ms'`, `'30s'`, `'2m'`, `'1.5h'` or `'7d'`. */
export type Duration = number | string;

/** A hundred years: every time that a store keeps then fits in 13 digits. */
const MAX_DURATION = 100 * 365 * 86_400_000;

export const DURATION_RULE = `must be a number of milliseconds, or text with a unit such as '30s', '2m' or '1h', from 0 to 100 years`;

/** Whole milliseconds, or `undefined` if the value is no duration. `'30'` is none, since it as often means seconds. */
export function readDuration(value: unknown): number | undefined {
  const length = typeof value === 'string' && /^0$|[a-z]$/i.test(value) ? ms(value as ms.StringValue) : value;
  return typeof length === 'number' && length >= 0 && length <= MAX_DURATION ? Math.ceil(length) : undefined;
}

export function milliseconds(value: Duration, name: string): number {
  const length = readDuration(value);
  if (length === undefined) throw invalid(`${name} ${DURATION_RULE}.`);
  return length;
}
