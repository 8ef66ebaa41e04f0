import { z } from 'zod';
import { notFound } from '../../client/naming.ts';
import type { Queue } from '../../client/queue.ts';
import { AUDIENCE_QUEUE, QUEUE } from '../../delivery/notifications/delivery.ts';
import { NOTICES } from '../../delivery/webhooks/outbox.ts';
import { readDuration } from '../../model/duration.ts';
import { VerdictqError } from '../../model/errors.ts';
import type { JobOptions } from '../../model/new-job.ts';
import { options } from '../../model/options.ts';
import type { Caller } from '../access.ts';
import { requireQueue } from '../authorize.ts';
import { Refusal } from '../refusal.ts';
import { type Backend, route } from '../route.ts';
import { filter, listOf, newJob, paging, queryDuration, tenant } from '../schemas/inputs.ts';
import { added, counts, cursor, job } from '../schemas/outputs.ts';
import { isShown, jobFor } from '../tenant-view.ts';

/** For an outbox's queue, the routes that lead to it. */
export function doorOf({ webhooks }: Backend, name: string): string | false {
  if ([webhooks.deliveries.name, NOTICES].includes(name)) return 'webhooks';
  return [QUEUE, AUDIENCE_QUEUE].includes(name) && 'notifications';
}

/** A delivery's data says where it goes, so a caller who could write it could send in another's name. */
export function openToAdds(backend: Backend, name: string): Queue {
  const door = doorOf(backend, name);
  if (door) throw new Refusal('FORBIDDEN', `The queue '${name}' takes jobs and their data only through /api/${door}.`);
  return backend.queue(name);
}

/** A job gets the results of those that it waits for. */
function requireDependencies(caller: Caller, { after = [] }: Pick<JobOptions, 'after'>): void {
  for (const dependency of after) if (typeof dependency !== 'string') requireQueue(caller, dependency.queue);
}

const wait = queryDuration
  .refine((given) => (readDuration(given) ?? Number.NaN) <= 60_000, `must be a duration such as '10s', at most '60s'`)
  .optional()
  .describe(
    `Waits up to this long, such as '10s' and at most '60s', for a final state. Then answers as the job stands.`,
  );

export const jobRoutes = [
  route({
    id: 'addJob',
    method: 'POST',
    path: '/api/queues/:queue/jobs',
    summary: 'Add a job',
    reach: 'tenant',
    can: 'add',
    input: newJob,
    output: added,
    run({ grant, params, input: { data, ...given }, scope, ...backend }) {
      requireDependencies(grant, given);
      return openToAdds(backend, params.queue).add(data, { ...given, ...scope });
    },
  }),
  route({
    id: 'addJobs',
    method: 'POST',
    path: '/api/queues/:queue/batch',
    summary: 'Add up to 10,000 jobs, or none if one is invalid',
    reach: 'tenant',
    can: 'add',
    input: { jobs: listOf(options({ ...newJob, tenant }), 10_000) },
    output: z.object({ jobs: z.array(added) }),
    async run({ grant, params, input, scope, ...backend }) {
      for (const entry of input.jobs) requireDependencies(grant, entry);
      const jobs = input.jobs.map((entry) => ({ data: undefined, ...entry }));
      return { jobs: await openToAdds(backend, params.queue).addMany(jobs, scope) };
    },
  }),
  route({
    id: 'listJobs',
    method: 'GET',
    path: '/api/queues/:queue/jobs',
    summary: 'Search jobs',
    reach: 'tenant',
    can: 'read',
    browser: ['portal'],
    input: { ...filter, ...paging, order: z.enum(['oldest', 'newest']).optional() },
    output: z.object({ jobs: z.array(job), cursor }),
    async run({ queue, grant, params, input, scope }) {
      const page = await queue(params.queue).list({ ...input, ...scope });
      return { ...page, jobs: page.jobs.filter((found) => isShown(grant, found)).map((found) => jobFor(grant, found)) };
    },
  }),
  route({
    id: 'getJob',
    method: 'GET',
    path: '/api/queues/:queue/jobs/:id',
    summary: 'Read a job, or wait for it to finish',
    reach: 'tenant',
    can: 'read',
    browser: ['portal'],
    input: { wait },
    output: job,
    async run({ queue, grant, params, input, scope, signal }) {
      const jobs = queue(params.queue);
      const asItStands = () => jobs.get(params.id, scope);
      const found = await (input.wait
        ? jobs.wait(params.id, { ...scope, timeout: input.wait, signal }).catch((error: unknown) => {
            if (signal.aborted || (error instanceof VerdictqError && error.code === 'TIMEOUT')) return asItStands();
            throw error;
          })
        : asItStands());
      if (!found) throw notFound(params.queue, params.id);
      return jobFor(grant, found);
    },
  }),
  route({
    id: 'countJobs',
    method: 'GET',
    path: '/api/queues/:queue/counts',
    summary: 'Count jobs by state',
    reach: 'tenant',
    can: 'read',
    input: { group: filter.group },
    output: counts,
    run: ({ queue, params, input, scope }) => queue(params.queue).counts({ ...input, ...scope }),
  }),
];
