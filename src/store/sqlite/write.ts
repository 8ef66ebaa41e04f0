import { giveBack } from '../../model/gate.ts';
import { isFinal, isWaiting, type State, type Status, type StoredJob } from '../../model/job.ts';
import type { Change, Written } from '../contract.ts';
import { dueAt, STATE, stateOf, unlabelled } from './job-row.ts';
import type { OpenQueue } from './open-queue.ts';
import { holder } from './read.ts';

const FENCE = 'queue = ? AND id = ? AND version = ?';

const INSPECT = `SELECT state, rider FROM verdictq_jobs WHERE ${FENCE}`;
const DELETE = `DELETE FROM verdictq_jobs WHERE ${FENCE}`;
const REWRITE_RUNNING = `UPDATE verdictq_jobs SET version = version + 1, history = ? WHERE ${FENCE}`;

/** The usual end of a job. It names few columns, and so touches few indexes. */
const FINISH = `
  UPDATE verdictq_jobs
  SET version = version + 1, token = NULL, worker = NULL, tried = 1, state = ?, due_at = ?, changed_at = ?, sent = ?,
      history = ?
  WHERE ${FENCE}`;

const REWRITE = `
  UPDATE verdictq_jobs
  SET version = version + 1, token = NULL, worker = NULL, rider = 0,
      state = ?, lane = ?, place = coalesce(?, place), due_at = ?, run_at = ?, changed_at = ?, expires_at = ?,
      solo = ?, tried = ?, sent = ?, cause = ?, code = ?, kind = ?, fingerprint = ?, message = ?, failed_at = ?, history = ?
  WHERE ${FENCE}`;

export function write(queue: OpenQueue, changes: readonly Change[]): Written[] {
  return changes.map((change) => apply(queue, change));
}

function apply(queue: OpenQueue, { job, token, next, effect }: Change): Written {
  const { sql } = queue;
  // A claim changes the version, so the job's own token is the stored one if the version holds.
  if (token !== undefined && job.lease?.token !== token) return 'stale';
  if (next?.state === 'running') {
    return sql.run(REWRITE_RUNNING, next.history, queue.id, job.id, job.version).changes ? job.version + 1 : 'stale';
  }

  let from = job.state;
  let rider = false;
  if (from !== 'running' || job.bundleId !== '') {
    const row = sql.tuple<[number, number]>(INSPECT).get(queue.id, job.id, job.version);
    if (!row) return 'stale';
    from = stateOf(row[0]);
    rider = row[1] === 1;
  }
  const revives = next !== null && isFinal(from) && !isFinal(next.state);
  if (revives && job.unique !== '' && holder(queue, job)) return 'taken';
  const changed = next
    ? rewrite(queue, job, from, next, rider)
    : sql.run(DELETE, queue.id, job.id, job.version).changes;
  if (changed === 0) return 'stale';

  queue.tally(job, from, -1);
  queue.tallies.failure(job.tenant, job, -1);
  if (next) {
    queue.tally(job, next.state, 1);
    queue.tallies.failure(job.tenant, next, 1);
    if (isWaiting(next.state)) queue.wake = true;
  }
  if (!isFinal(from)) leaveLane(queue, { job, next, effect }, from === 'running' && !rider);
  return job.version + 1;
}

function rewrite(queue: OpenQueue, job: StoredJob, from: State, next: Status, rider: boolean): number {
  const state = STATE[next.state];
  if (from === 'running' && isFinal(next.state) && next.tried && next.runAt === job.runAt) {
    if (job.bundleId === '' && unlabelled(job) && unlabelled(next)) {
      const at = next.changedAt;
      return queue.sql.run(FINISH, state, at, at, next.sent, next.history, queue.id, job.id, job.version).changes;
    }
  }
  const ready = next.state === 'ready';
  const lane = ready && !next.solo ? queue.lanes.of(job).id : null;
  // A job that was running keeps its place, which is at the front, but a rider may have come from further back.
  const front = rider ? 0 : null;
  const place = ready && from !== 'running' ? queue.next() : front;
  // biome-ignore format: the arguments follow the lines of the statement
  return queue.sql.run(
    REWRITE,
    state, lane, place, dueAt(next), next.runAt, next.changedAt, next.expiresAt,
    Number(next.solo), Number(next.tried), next.sent, next.cause, next.code, next.kind, next.fingerprint, next.message,
    next.failedAt, next.history,
    queue.id, job.id, job.version,
  ).changes;
}

function leaveLane(queue: OpenQueue, { job, next, effect }: Change, heldPermit: boolean): void {
  if (heldPermit) giveBack(queue.gate, queue.limits, undefined, queue.now);
  if (heldPermit && queue.limits.maxRunning > 0) queue.wake = true;
  if (heldPermit && !effect?.holdUntil && effect?.strikes !== 'add' && queue.lanes.giveBackUnread(job)) return;

  const lane = queue.lanes.of(job);
  if (lane.state.head === job.id && (next === null || isFinal(next.state))) {
    lane.state.head = '';
    queue.wake = true;
  }
  if (!heldPermit) return;
  const limits = queue.lanes.limits(lane);
  giveBack(lane.state, limits, effect, queue.now);
  if (lane.state.ready > 0 && (limits.maxRunning > 0 || limits.ordered || limits.maxStrikes > 0)) queue.wake = true;
}
