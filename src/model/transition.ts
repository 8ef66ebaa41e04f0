import { backoffDelay } from './backoff.ts';
import { clearFailure, stampFailure } from './fingerprint.ts';
import type { GateEffect } from './gate.ts';
import { type History, MAX_RESULT_BYTES, readHistory, type StoredRun, writeHistory } from './history.ts';
import { type Cause, isFinal, type Kind, type Lease, type Sent, type Status, statusOf, strongest } from './job.ts';
import { encodeJson } from './json.ts';
import type { Outcome } from './outcome.ts';
import type { Policy } from './policy.ts';
import { storable } from './text.ts';
import type { Verdict } from './verdict.ts';

export interface Transition {
  next: Status;
  /** The policy keeps no job in this state, so the store deletes it. */
  drop: boolean;
  effect?: GateEffect;
}

interface Moment {
  now: number;
  /** In [0, 1), for jitter. */
  chance: number;
}

const NOT_AN_ATTEMPT: ReadonlySet<Verdict> = new Set(['undeliverable', 'snoozed', 'suppressed']);
const CLEAR_STRIKES: GateEffect = { strikes: 'clear' };

/** The one place where the end of a run becomes the job's next status. */
export function settle(job: Status, lease: Lease, outcome: Outcome, policy: Policy, moment: Moment): Transition {
  const history = readHistory(job.history);
  const { now } = moment;
  const run = recordRun(history, lease, outcome, now);
  const next = statusOf(job);
  next.changedAt = now;
  next.expiresAt = 0;
  next.solo = false;
  next.tried = Boolean(history.attempts);
  next.sent = strongest(job.sent || undefined, run.sent) ?? '';

  const exhausted = (history.spent ?? 0) >= (history.maxAttempts ?? policy.maxAttempts);
  const fail = (kind: Kind) => {
    history.error = run.error;
    stampFailure(next, kind, run.error, now);
  };
  const die = (cause: Cause) => {
    next.state = 'dead';
    next.cause = cause;
  };
  const wait = (delay: number) => {
    next.state = delay > 0 ? 'scheduled' : 'ready';
    next.runAt = now + delay;
  };
  const delay = () => outcome.retryAfter ?? backoffDelay(policy, history.failures || 1, outcome.thrown, moment.chance);
  let effect: GateEffect | undefined;

  switch (run.verdict) {
    case 'succeeded':
      next.state = 'succeeded';
      history.error = undefined;
      keepResult(history, run, outcome.result);
      clearFailure(next);
      effect = CLEAR_STRIKES;
      break;
    case 'transient': {
      history.failures = (history.failures ?? 0) + 1;
      const pause = delay();
      fail(run.sent ? 'transport' : 'failing');
      if (exhausted) die('exhausted');
      else wait(pause);
      effect = { strikes: 'add', holdUntil: outcome.holdLane ? now + pause : undefined };
      break;
    }
    case 'permanent':
      fail('rejected');
      die('permanent');
      // The other side answered, so the run of transient failures is over.
      effect = CLEAR_STRIKES;
      break;
    case 'undeliverable':
      fail('misconfigured');
      next.state = 'parked';
      break;
    case 'snoozed':
      wait(delay());
      if (outcome.holdLane) effect = { holdUntil: next.runAt };
      break;
    case 'suppressed':
    case 'cancelled':
      next.state = run.verdict;
      history.error = run.error;
      clearFailure(next);
      next.code = run.error?.code ?? '';
      break;
    case 'lost':
      history.losses = (history.losses ?? 0) + 1;
      fail('crashed');
      if (exhausted || history.losses >= policy.maxLosses) die('crashed');
      else next.state = 'ready';
      break;
    case 'interrupted':
      fail('crashed');
      if (exhausted) die('interrupted');
      else next.state = 'ready';
      break;
  }

  next.solo = next.state === 'ready' && suspect(history, policy);
  next.history = writeHistory(history);
  return { next, drop: dropped(next, policy), effect };
}

/** A claim that never started leaves no trace, though a cancel that arrived meanwhile takes effect. */
export function handBack(job: Status, policy: Policy, now: number): Transition {
  const { cancelRequested, ...history } = readHistory(job.history);
  const next: Status = { ...statusOf(job), state: 'ready', changedAt: now };
  if (cancelRequested) {
    next.state = 'cancelled';
    next.history = writeHistory(history);
    clearFailure(next);
  }
  return concluded(next, policy);
}

export function expire(job: Status, policy: Policy, now: number): Transition {
  const error = { message: 'Not started within its ttl', code: 'expired' };
  const history = writeHistory({ ...readHistory(job.history), cancelRequested: undefined, error });
  const next: Status = { ...statusOf(job), state: 'dead', cause: 'expired', changedAt: now, history };
  stampFailure(next, 'expired', error, now);
  return concluded(next, policy);
}

export function concluded(next: Status, policy: Policy): Transition {
  return { next: isFinal(next.state) ? { ...next, expiresAt: 0, solo: false } : next, drop: dropped(next, policy) };
}

function dropped({ state }: Status, policy: Policy): boolean {
  return isFinal(state) && policy.keep[state] === 0;
}

/** Appends the run and counts it. */
function recordRun(history: History, lease: Lease, outcome: Outcome, now: number): StoredRun {
  const verdict = history.cancelRequested && outcome.verdict !== 'succeeded' ? 'cancelled' : outcome.verdict;
  const sent = outcome.sent ?? (history.delivery && presumedSent(outcome.verdict));
  const run: StoredRun = {
    verdict,
    startedAt: lease.startedAt,
    finishedAt: now,
    worker: lease.worker,
  };
  // A snooze is no fault, and a job may have thousands: its stack would only push real failures out.
  if (outcome.error) run.error = verdict === 'snoozed' ? { ...outcome.error, stack: undefined } : outcome.error;
  if (sent) run.sent = sent;
  if (outcome.detail !== undefined) run.detail = outcome.detail;

  const counts = !NOT_AN_ATTEMPT.has(verdict);
  if (counts || outcome.stepped || (sent && sent !== 'no')) history.attempts = (history.attempts ?? 0) + 1;
  if (counts) history.spent = (history.spent ?? 0) + 1;
  if (history.cancelRequested) history.cancelRequested = undefined;
  history.runs ??= [];
  history.runs.push(run);
  return run;
}

function presumedSent(verdict: Verdict): Sent {
  return verdict === 'succeeded' ? 'yes' : NOT_AN_ATTEMPT.has(verdict) ? 'no' : 'maybe';
}

function keepResult(history: History, run: StoredRun, result: unknown): void {
  if (history.result !== undefined) history.result = undefined;
  if (result === undefined) return;
  try {
    history.result = JSON.parse(encodeJson(result, 'result', MAX_RESULT_BYTES));
  } catch (error) {
    run.note = storable(
      `The result was dropped: ${error instanceof Error ? error.message : 'it cannot be read.'}`,
      512,
    );
  }
}

/** Lost twice, or lost once where the next loss is the last. */
function suspect({ losses = 0, spent = 0, maxAttempts }: History, policy: Policy): boolean {
  return losses >= 2 || (losses === 1 && (policy.maxLosses <= 2 || spent + 1 >= (maxAttempts ?? policy.maxAttempts)));
}
