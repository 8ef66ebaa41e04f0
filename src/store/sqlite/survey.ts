import type { FailureTally, Survey } from '../contract.ts';
import { fronts } from './line.ts';
import { DUE_NOW, type QueueView } from './read.ts';
import { WHOLE_QUEUE } from './tallies.ts';

const TALLIED = `
  SELECT name AS fingerprint, jobs AS count, never_tried AS neverTried FROM verdictq_tallies
  WHERE queue = @id AND scope = coalesce(@tenant, @wholeQueue) AND is_failure = 1 ORDER BY jobs DESC LIMIT +@limit`;

type Group = Pick<FailureTally, 'fingerprint' | 'count' | 'neverTried'>;

export function survey(
  queue: QueueView,
  { tenant, since, limit }: { tenant?: string; since?: number; limit: number },
): Survey {
  const { sql, id, now } = queue;
  const given = { id, now, limit, tenant: tenant ?? null, since: since ?? 0, wholeQueue: WHOLE_QUEUE };
  const ofTenant = tenant === undefined ? '' : 'AND tenant = @tenant';
  const failed = `
    verdictq_jobs INDEXED BY ${tenant === undefined ? 'verdictq_jobs_failed' : 'verdictq_jobs_tenant_failed'}
    WHERE queue = @id ${ofTenant} AND fingerprint <> '' AND failed_at >= @since`;
  const counted = `
    SELECT fingerprint, count(*) AS count, sum(NOT tried) AS neverTried FROM ${failed}
    GROUP BY fingerprint ORDER BY 2 DESC LIMIT +@limit`;
  const first = sql.value<number>(`SELECT min(failed_at) FROM ${failed} AND fingerprint = @fingerprint`);
  const last = sql.row<FailureTally['latest']>(
    `SELECT id, kind, code, message, failed_at AS failedAt FROM ${failed} AND fingerprint = @fingerprint
     ORDER BY failed_at DESC LIMIT 1`,
  );
  const failures = sql
    .row<Group>(since === undefined ? TALLIED : counted)
    .all(given)
    .flatMap((group) => {
      const latest = last.get({ ...given, ...group });
      return latest ? [{ ...group, firstSeen: first.get({ ...given, ...group }) ?? latest.failedAt, latest }] : [];
    });

  const lanes = sql.value<number>(
    `SELECT id FROM verdictq_lanes WHERE queue = @id ${ofTenant} AND ready > 0 ORDER BY turn LIMIT 1000`,
  );
  const outOfLine = sql.value<number | null>(`
    SELECT min(due_at) FROM ${DUE_NOW} ${ofTenant}
    UNION ALL SELECT min(due_at) FROM verdictq_jobs INDEXED BY verdictq_jobs_due
    WHERE queue = @id AND state = 1 AND due_at IS NOT NULL ${ofTenant}`);
  const times = [
    ...lanes.all(given).flatMap((lane) => fronts(sql, lane).map(({ runAt }) => runAt)),
    ...outOfLine.all(given).filter((at) => at !== null),
  ];
  return { oldestReadyAt: times.length > 0 ? times.reduce((one, other) => Math.min(one, other)) : undefined, failures };
}
