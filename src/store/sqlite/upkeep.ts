import type { FinalState, StoredJob } from '../../model/job.ts';
import { JOB_COLUMNS, type JobRow, STATE, toStoredJob } from './job-row.ts';
import type { OpenQueue } from './open-queue.ts';
import type { QueueView } from './read.ts';

const EXTEND = `
  UPDATE verdictq_jobs SET due_at = ? WHERE queue = ? AND id = ? AND token = ? AND due_at > ? RETURNING version`;

const LAPSED = `
  SELECT ${JOB_COLUMNS} FROM verdictq_jobs INDEXED BY verdictq_jobs_due
  WHERE queue = ? AND state = 2 AND due_at <= ? LIMIT +?`;
const EXPIRED = `
  SELECT ${JOB_COLUMNS} FROM verdictq_jobs INDEXED BY verdictq_jobs_expiring
  WHERE queue = ? AND expires_at > 0 AND state < 2 AND expires_at <= ? LIMIT +?`;

const PRUNE = `
  DELETE FROM verdictq_jobs
  WHERE seq IN (SELECT seq FROM verdictq_jobs WHERE queue = ? AND state = ? AND due_at <= ? ORDER BY due_at LIMIT +?)
  RETURNING tenant, fingerprint, tried`;
const OLDEST = 'SELECT min(due_at) FROM verdictq_jobs WHERE queue = ? AND state = ? AND due_at IS NOT NULL';

export function extend(
  { sql, id: queue, now }: OpenQueue,
  leases: readonly { id: string; token: string }[],
  length: number,
) {
  return leases.map(({ id, token }) => sql.value<number>(EXTEND).get(now + length, queue, id, token, now));
}

export function overdue({ sql, id, now }: QueueView, limit: number): StoredJob[] {
  const lapsed = sql.tuple<JobRow>(LAPSED).all(id, now, limit);
  return [...lapsed, ...sql.tuple<JobRow>(EXPIRED).all(id, now, limit - lapsed.length)].map(toStoredJob);
}

export function prune(queue: OpenQueue, state: FinalState, before: number, limit: number): number | undefined {
  const { sql, id, tallies } = queue;
  for (const [tenant, fingerprint, tried] of sql
    .tuple<[string, string, number]>(PRUNE)
    .all(id, STATE[state], before, limit)) {
    tallies.state(tenant, state, -1);
    tallies.failure(tenant, { fingerprint, tried: tried === 1 }, -1);
  }
  return sql.value<number | null>(OLDEST).get(id, STATE[state]) ?? undefined;
}
