import type { Sent } from './job.ts';
import { fits } from './json.ts';
import type { Verdict } from './verdict.ts';

export interface JobError {
  message: string;
  code?: string;
  stack?: string;
}

export interface StoredRun {
  verdict: Verdict;
  startedAt: number;
  finishedAt: number;
  worker: string;
  error?: JobError;
  sent?: Sent;
  detail?: unknown;
  note?: string;
}

export interface StoredAction {
  action: 'cancel' | 'redrive' | 'release';
  at: number;
  by?: string;
  /** The call that did it, by which a caller whose reply was lost knows its own work. */
  token: string;
}

/** All that the model keeps on a job and no store needs to read. A missing counter is 0. */
export interface History {
  maxAttempts?: number;
  ttl?: number;
  /** Every run of a delivery has wire evidence. */
  delivery?: true;
  /** The trace context of the add. */
  trace?: Record<string, string>;
  attempts?: number;
  /** The attempts that count against `maxAttempts`. This and the next two restart when a job is revived. */
  spent?: number;
  failures?: number;
  losses?: number;
  cancelRequested?: true;
  runs?: StoredRun[];
  /** How many runs were left out after the first. */
  omittedRuns?: number;
  actions?: StoredAction[];
  error?: JobError;
  result?: unknown;
  progress?: unknown;
  steps?: { name: string; result?: unknown }[];
}

/** Leaves room for the names and labels within the 256 KiB that a job may take beside its data. */
const MAX_BYTES = 240 * 1024;
export const MAX_RESULT_BYTES = 192 * 1024;
export const MAX_STEPS_BYTES = 160 * 1024;
export const MAX_NOTE_BYTES = 8 * 1024;
export const MAX_ACTIONS = 20;
const MAX_RUNS = 50;

export function readHistory(text: string): History {
  return text === '' ? {} : JSON.parse(text);
}

/** Keeps the first run and as many of the latest as fit. Only then does it give up the result. */
export function writeHistory(history: History): string {
  const { runs = [] } = history;
  if (runs.length > MAX_RUNS) return writeHistory(withoutRuns(history, runs, runs.length - MAX_RUNS));
  const text = JSON.stringify(history);
  if (fits(text, MAX_BYTES)) return text === '{}' ? '' : text;
  if (runs.length > 2) return writeHistory(withoutRuns(history, runs, Math.ceil((runs.length - 2) / 4)));
  const note = 'The result was dropped: with the stored steps, it is over the size limit of a job.';
  const noted = runs.map((run) => (run === runs.at(-1) ? { ...run, note } : run));
  return JSON.stringify({ ...history, result: undefined, runs: noted });
}

function withoutRuns(history: History, runs: StoredRun[], count: number): History {
  return { ...history, runs: runs.toSpliced(1, count), omittedRuns: (history.omittedRuns ?? 0) + count };
}
