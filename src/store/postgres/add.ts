import { VerdictqError } from '../../model/errors.ts';
import type { NewJob } from '../../model/job.ts';
import { LOCK_NOT_AVAILABLE, sqlState } from './errors.ts';
import type { Server } from './server.ts';
import { labelsOf, stateCode, table, unlabelled } from './wire.ts';

/** With no worker alive, about one add in so many jobs accounts for the arrivals, so that they never pile up. */
const CATCH_UP_EVERY = 1000;

export async function add(server: Server, queue: string, jobs: readonly NewJob[], tx: unknown): Promise<string[]> {
  if (jobs.length === 0) return [];
  const ids = jobs.map(({ id }) => id);
  const labels = jobs.map((job) => (isPlain(job) ? '' : encodeLabels(job)));
  const payload = table([ids, jobs.map(({ createdAt }) => createdAt), jobs.map(({ data }) => data), labels]);
  // A caller's transaction gets no subtransaction, time limit or lock from us.
  const shared =
    tx !== undefined
      ? undefined
      : {
          plain: labels.every((text) => text === '') || undefined,
          impatient: jobs.some((job) => job.idempotencyKey || job.unique) || undefined,
          catchUp: Math.random() * CATCH_UP_EVERY < jobs.length || undefined,
        };
  try {
    const { answer } = await server.call<string[] | null>('add', queue, { jobs: jobs.length, ...shared }, payload, tx);
    return answer ?? ids;
  } catch (error) {
    if (!(shared?.impatient && sqlState(error) === LOCK_NOT_AVAILABLE)) throw error;
    throw new VerdictqError(
      'CONFLICT',
      'A transaction that is still open has added a job with this idempotencyKey or unique name. Add again once it has ended.',
      { cause: error },
    );
  }
}

function isPlain(job: NewJob): boolean {
  const { tenant, key, group, priority, idempotencyKey, unique, bundle, bundleId, history, tried, createdAt } = job;
  if (tenant || key || group || priority || idempotencyKey || unique || bundle || bundleId || history || tried) {
    return false;
  }
  return job.state === 'ready' && job.runAt === createdAt && job.changedAt === createdAt && unlabelled(job);
}

function encodeLabels(job: NewJob): string {
  return JSON.stringify(
    Object.assign(labelsOf(job), {
      runAt: job.runAt === job.createdAt ? undefined : job.runAt,
      changedAt: job.changedAt === job.createdAt ? undefined : job.changedAt,
      state: job.state === 'ready' ? undefined : stateCode(job.state),
      priority: job.priority || undefined,
      tenant: job.tenant || undefined,
      key: job.key || undefined,
      group: job.group || undefined,
      idempotencyKey: job.idempotencyKey || undefined,
      unique: job.unique || undefined,
      bundle: job.bundle || undefined,
      bundleId: job.bundleId || undefined,
      history: job.history || undefined,
    }),
  );
}
