import { VerdictqError } from './errors.ts';
import { clearFailure } from './fingerprint.ts';
import { type History, MAX_ACTIONS, readHistory, type StoredAction, writeHistory } from './history.ts';
import { FINAL_STATES, type NewJob, type State, type Status, statusOf, WAITING_STATES } from './job.ts';
import type { Policy } from './policy.ts';
import { concluded, type Transition } from './transition.ts';

/** What an operator can do to a job. */
export type Move = 'cancel' | 'redrive' | 'release' | 'remove';

export interface MoveRequest {
  move: Move;
  /** A job named by its id may be redriven from more states than one that a filter found. */
  byId: boolean;
  token: string;
  by?: string;
  now: number;
  /** When a revived job falls due. */
  runAt: number;
}

/** The states in which a filter that names none finds jobs for each move. */
export const MOVABLE: Record<Move, readonly State[]> = {
  cancel: [...WAITING_STATES, 'running'],
  redrive: ['dead'],
  release: ['parked'],
  remove: [...WAITING_STATES, ...FINAL_STATES],
};

/** A dead or parked job has finished, but the next bulk recovery would run it, so it can be called off too. */
export const CANCELLABLE: readonly State[] = [...MOVABLE.cancel, 'dead', 'parked'];

const ADVICE: Record<Move, string> = {
  cancel: 'There is nothing left to cancel; remove deletes it.',
  redrive: 'Only a dead, cancelled or succeeded job can be redriven.',
  release: 'Only a parked job can be released; redrive revives a dead one.',
  remove: 'Cancel it, and remove it once it has stopped.',
};

export function canMove({ state }: Status, { move, byId }: Pick<MoveRequest, 'move' | 'byId'>): boolean {
  if (move === 'cancel') return CANCELLABLE.includes(state);
  return (
    MOVABLE[move].includes(state) || (move === 'redrive' && byId && (state === 'cancelled' || state === 'succeeded'))
  );
}

export function refusal(job: NewJob, move: Move): VerdictqError {
  if (move === 'redrive' && job.state === 'parked') {
    const reason = job.code ? `${job.message} (${job.code})` : job.message;
    return new VerdictqError('PARKED', `Job ${job.id} is parked: ${reason}. Fix that, then release it.`);
  }
  return new VerdictqError('WRONG_STATE', `Job ${job.id} is ${job.state}. ${ADVICE[move]}`);
}

/** For a job that `canMove`. */
export function applyMove(job: Status, request: Omit<MoveRequest, 'byId'>, policy: Policy): Transition {
  const { move, token, by, now, runAt } = request;
  const next = statusOf(job);
  if (move === 'remove') return { next, drop: true };

  const history = readHistory(job.history);
  const action: StoredAction = { action: move, at: now, by, token };
  history.actions = [...(history.actions ?? []), action].slice(-MAX_ACTIONS);
  if (job.state === 'running') {
    return { next: { ...next, history: writeHistory({ ...history, cancelRequested: true }) }, drop: false };
  }

  clearFailure(next);
  next.changedAt = now;
  next.cause = '';
  if (move === 'cancel') return concluded({ ...next, state: 'cancelled', history: writeHistory(history) }, policy);

  const restart: History = {
    spent: undefined,
    failures: undefined,
    losses: undefined,
    error: undefined,
    result: undefined,
  };
  next.state = runAt > now ? 'scheduled' : 'ready';
  next.runAt = runAt;
  next.expiresAt = history.ttl ? runAt + history.ttl : 0;
  next.history = writeHistory({ ...history, ...restart });
  return { next, drop: false };
}

/** Whether this very call has already moved the job, though its reply was lost. */
export function wasMovedBy(job: Status, token: string): boolean {
  return readHistory(job.history).actions?.some((action) => action.token === token) ?? false;
}
