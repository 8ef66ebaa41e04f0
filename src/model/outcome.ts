import { inspect } from 'node:util';
import { type Duration, readDuration } from './duration.ts';
import type { JobError } from './history.ts';
import { SENT, type Sent } from './job.ts';
import { storable } from './text.ts';
import type { Verdict } from './verdict.ts';

/** How a run ended, before the queue's policy is applied. */
export interface Outcome {
  verdict: Verdict;
  error?: JobError;
  /** The value that was thrown, for a backoff function. */
  thrown?: unknown;
  retryAfter?: number;
  holdLane?: boolean;
  sent?: Sent;
  detail?: unknown;
  result?: unknown;
  /** Whether this run completed a step. */
  stepped?: boolean;
}

const MARKS = ['permanent', 'transient', 'undeliverable', 'suppressed', 'snoozed'] as const;
const CLASSES = [...MARKS, 'succeeded'] as const;
const MAX_CAUSES = 32;

/** What `classify` may answer. `undefined` leaves the error's own mark, or else `transient`. */
export type Classification =
  | (typeof CLASSES)[number]
  | { verdict: (typeof CLASSES)[number]; retryAfter?: Duration; code?: string; holdLane?: boolean; sent?: Sent }
  | undefined;

/** Reads any thrown value. It never throws, whatever getters or proxies the value has. */
export function outcomeOf(thrown: unknown): Outcome {
  const chain = causes(thrown);
  const marked = chain.find((link) => oneOf(MARKS, property(link, 'verdict')));
  const code = [marked, ...chain].map(codeOf).find((found) => found !== undefined);
  const stack = property(thrown, 'stack');
  const error: JobError = { message: storable(messageOf(thrown, chain), 2048) };
  if (code !== undefined) error.code = code;
  if (typeof stack === 'string') error.stack = storable(stack, 4096);
  return withMark({ verdict: oneOf(MARKS, property(marked, 'verdict')) ?? 'transient', error, thrown }, marked);
}

/** Lays the answer of `classify` over an outcome. Gives `undefined` if the answer names no verdict. */
export function classified(outcome: Outcome, answer: unknown): Outcome | undefined {
  const verdict = oneOf(CLASSES, typeof answer === 'string' ? answer : property(answer, 'verdict'));
  if (!verdict) return undefined;
  const code = codeOf(answer);
  const error = outcome.error && code !== undefined ? { ...outcome.error, code } : outcome.error;
  return withMark({ ...outcome, verdict, error }, answer);
}

function withMark(outcome: Outcome, mark: unknown): Outcome {
  const holdLane = property(mark, 'holdLane');
  return {
    ...outcome,
    retryAfter: readDuration(property(mark, 'retryAfter')) ?? outcome.retryAfter,
    holdLane: typeof holdLane === 'boolean' ? holdLane : outcome.holdLane,
    sent: oneOf(SENT, property(mark, 'sent')) ?? outcome.sent,
  };
}

function causes(thrown: unknown): unknown[] {
  const chain: unknown[] = [];
  for (let link = thrown; link != null && chain.length < MAX_CAUSES; link = property(link, 'cause')) chain.push(link);
  return chain;
}

function messageOf(thrown: unknown, chain: unknown[]): string {
  for (const link of chain) {
    const message = typeof link === 'string' ? link : property(link, 'message');
    if (typeof message === 'string' && message !== '') return message;
  }
  const name = property(thrown, 'name');
  if (typeof name === 'string' && typeof property(thrown, 'stack') === 'string') return `${name} with no message`;
  try {
    return `The handler threw ${inspect(thrown, { depth: 1, breakLength: Number.POSITIVE_INFINITY })}`;
  } catch {
    return 'The handler threw a value that cannot be read';
  }
}

function codeOf(link: unknown): string | undefined {
  const code = property(link, 'code');
  return typeof code === 'number' || (typeof code === 'string' && code !== '')
    ? storable(String(code), 128)
    : undefined;
}

function property(holder: unknown, key: string): unknown {
  try {
    return holder == null ? undefined : Reflect.get(Object(holder), key);
  } catch {
    return undefined;
  }
}

function oneOf<Word extends string>(words: readonly Word[], value: unknown): Word | undefined {
  return words.find((word) => word === value);
}
