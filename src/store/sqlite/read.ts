import { type Counts, noCounts, type State, type StoredJob } from '../../model/job.ts';
import type { LaneQuery, StoredLane } from '../contract.ts';
import { JOB_COLUMNS, type JobRow, stateOf, toStoredJob } from './job-row.ts';
import { LANE_COLUMNS, type LaneRow, toStoredLane } from './lane-row.ts';
import type { Sql } from './sql.ts';
import { WHOLE_QUEUE } from './tallies.ts';

/** A queue as one read transaction sees it. An unknown queue has the id 0, which matches no row. */
export interface QueueView {
  readonly sql: Sql;
  readonly id: number;
  readonly now: number;
}

/** Reads take no lock, so they count a due job as ready without moving it. */
export const STATE_NOW = 'iif(state = 0 AND due_at <= @now, 1, state)';
export const DUE_NOW = 'verdictq_jobs INDEXED BY verdictq_jobs_due WHERE queue = @id AND state = 0 AND due_at <= @now';

const QUEUE_ID = 'SELECT id FROM verdictq_queues WHERE namespace = ? AND name = ?';
const GET = `SELECT ${JOB_COLUMNS} FROM verdictq_jobs WHERE queue = ? AND id = ?`;
const HOLDER = `
  SELECT id FROM verdictq_jobs INDEXED BY verdictq_jobs_unique
  WHERE queue = ? AND tenant = ? AND unique_name = ? AND unique_name <> '' AND state < 3`;
const TALLIED = 'SELECT name, jobs FROM verdictq_tallies WHERE queue = ? AND scope = ? AND is_failure = 0';
const COUNT_DUE = `SELECT count(*) FROM ${DUE_NOW}`;
const COUNT_GROUP = `
  SELECT ${STATE_NOW}, count(*) FROM verdictq_jobs INDEXED BY verdictq_jobs_group
  WHERE queue = @id AND group_name = @group AND group_name <> '' AND (@tenant IS NULL OR tenant = @tenant) GROUP BY 1`;
const DUE_BY_LANE = `SELECT tenant || char(10) || key, count(*) FROM ${DUE_NOW} GROUP BY 1`;

export function viewQueue(sql: Sql, namespace: string, name: string, now: number): QueueView {
  return { sql, id: sql.value<number>(QUEUE_ID).get(namespace, name) ?? 0, now };
}

export function get({ sql, id: queue }: QueueView, ids: readonly string[]): (StoredJob | undefined)[] {
  return ids.map((id) => {
    const row = sql.tuple<JobRow>(GET).get(queue, id);
    return row && toStoredJob(row);
  });
}

export function holder(
  { sql, id }: QueueView,
  { tenant, unique }: { tenant: string; unique: string },
): string | undefined {
  return sql.value<string>(HOLDER).get(id, tenant, unique);
}

export function count({ sql, id, now }: QueueView, { tenant, group }: { tenant?: string; group?: string }): Counts {
  const counts = noCounts();
  if (group !== undefined) {
    const rows = sql.tuple<[number, number]>(COUNT_GROUP).all({ id, now, group, tenant: tenant ?? null });
    for (const [state, jobs] of rows) counts[stateOf(state)] = jobs;
    return counts;
  }
  for (const [state, jobs] of sql.tuple<[State, number]>(TALLIED).all(id, tenant ?? WHOLE_QUEUE)) counts[state] = jobs;
  const due = sql
    .value<number>(tenant === undefined ? COUNT_DUE : `${COUNT_DUE} AND tenant = @tenant`)
    .get({ id, now, tenant });
  counts.scheduled -= due ?? 0;
  counts.ready += due ?? 0;
  return counts;
}

export function lanes({ sql, id, now }: QueueView, { tenant, key, after, limit }: LaneQuery): StoredLane[] {
  const rows = sql
    .tuple<LaneRow>(
      `SELECT ${LANE_COLUMNS} FROM verdictq_lanes
       WHERE queue = @id
         ${tenant === undefined ? '' : 'AND tenant = @tenant'}
         ${key === undefined ? '' : 'AND key = @key'}
         ${after === undefined ? '' : 'AND (tenant, key) > (@afterTenant, @afterKey)'}
       ORDER BY tenant, key LIMIT +@limit`,
    )
    .all({ id, tenant, key, afterTenant: after?.tenant, afterKey: after?.key, limit });
  const dueByLane = new Map(sql.tuple<[string, number]>(DUE_BY_LANE).all({ id, now }));
  return rows.map(toStoredLane).map((lane) => {
    const due = dueByLane.get(`${lane.tenant}\n${lane.key}`) ?? 0;
    return { ...lane, ready: lane.ready + due, scheduled: lane.scheduled - due };
  });
}
