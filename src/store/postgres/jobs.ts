import type { Lease, StoredJob } from '../../model/job.ts';
import type { Page, StoreFilter } from '../contract.ts';
import type { Server } from './server.ts';
import { decodeJob, stateCode } from './wire.ts';

/** At most 16 MiB of data in a reply. */
const LARGE_AT_ONCE = 32;

export async function get(server: Server, queue: string, ids: readonly string[]): Promise<(StoredJob | undefined)[]> {
  const { lines } = await server.call('get', queue, { ids });
  const found = new Map((await readJobs(server, queue, lines)).map((job) => [job.id, job]));
  return ids.map((id) => found.get(id));
}

export async function list(server: Server, queue: string, filter: StoreFilter, page: Page): Promise<StoredJob[]> {
  for (;;) {
    const { lines } = await server.call('list', queue, { ...filter, ...page, states: filter.states?.map(stateCode) });
    const jobs = await readJobs(server, queue, lines);
    // A page that lost a job would pass for the last.
    if (jobs.length === lines.length) return jobs;
  }
}

/** Fetches the data that was too large for the reply, and leaves out a job that was deleted in between. */
export async function readJobs(server: Server, queue: string, lines: string[], lease?: Lease): Promise<StoredJob[]> {
  const jobs = lines.map((line) => decodeJob(line, lease));
  const large = jobs.filter(({ data }) => data === '');
  if (large.length === 0) return jobs;
  while (large.length > 0) {
    const some = large.splice(0, LARGE_AT_ONCE);
    const reply = await server.call('getData', queue, { ids: some.map(({ id }) => id) });
    for (const [at, job] of some.entries()) job.data = reply.lines[at] ?? '';
  }
  return jobs.filter(({ data }) => data !== '');
}
