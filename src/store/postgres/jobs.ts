import type { Lease, StoredJob } from '../../model/job.ts';
import type { Page, StoreFilter } from '../contract.ts';
import { readInParts } from './parts.ts';
import type { Server } from './server.ts';
import { decodeJob, stateCode } from './wire.ts';

export function get(
  server: Server,
  queue: string,
  ids: readonly string[],
  tx?: unknown,
): Promise<(StoredJob | undefined)[]> {
  return readInParts(ids, async (some) => {
    const { answer, lines } = await server.call<boolean>('get', queue, { ids: some }, '', tx);
    return { cut: answer, found: decodeJobs(lines).map((job): [string, StoredJob] => [job.id, job]) };
  });
}

export async function list(
  server: Server,
  queue: string,
  filter: StoreFilter,
  page: Page,
  tx: unknown,
): Promise<StoredJob[]> {
  const args = { ...filter, ...page, states: filter.states?.map(stateCode) };
  const { lines } = await server.call('list', queue, args, '', tx);
  return decodeJobs(lines);
}

export function decodeJobs(lines: string[], lease?: Lease): StoredJob[] {
  return lines.map((line) => decodeJob(line, lease));
}

/**
 * Fetches what was too large for a claim's reply, and leaves out a job that was deleted in between. A job keeps the
 * claim's version, so that a change made meanwhile is noticed as any other is.
 */
export async function completeJobs(server: Server, queue: string, jobs: StoredJob[]): Promise<StoredJob[]> {
  const large = jobs.filter(({ data }) => data === '');
  if (large.length === 0) return jobs;
  const whole = await get(
    server,
    queue,
    large.map(({ id }) => id),
  );
  for (const [at, job] of large.entries()) {
    job.data = whole[at]?.data ?? '';
    job.history = whole[at]?.history ?? '';
  }
  return jobs.filter(({ data }) => data !== '');
}
