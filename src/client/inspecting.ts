import { z } from 'zod';
import { type Filter, filter, type TenantScope, tenantScope } from '../model/filter.ts';
import { isId } from '../model/id.ts';
import type { Counts } from '../model/job.ts';
import { check, label, options, whole } from '../model/options.ts';
import { type Job, toJob } from '../model/view.ts';
import type { StoreFilter } from '../store/contract.ts';
import { readPolicy } from '../worker/controls.ts';
import { type Binding, findJob } from './binding.ts';

export interface ListOptions extends Filter {
  /** Default 100, at most 10,000. */
  limit?: number;
  /** From the page before. */
  cursor?: string;
  /** By when the jobs were added. Default `'oldest'` first. */
  order?: 'oldest' | 'newest';
}

export interface JobPage<Data = unknown> {
  jobs: Job<Data>[];
  /** Missing on the last page. */
  cursor?: string;
}

const listOptions = options({
  ...filter.shape,
  limit: whole(1, 10_000).default(100),
  cursor: z.string().refine(isId, 'is not one that list gave').optional(),
  order: z.enum(['oldest', 'newest']).default('oldest'),
});

const countOptions = options({ ...tenantScope.shape, group: label.optional() });

export function toStoreFilter({ state, ...rest }: z.output<typeof filter>): StoreFilter {
  // Only a dead job has a cause, and a store finds a state more quickly than a label.
  return { ...rest, states: state ? [...new Set(state)] : rest.cause && ['dead'] };
}

export async function get<Data>(binding: Binding, id: string, scope: TenantScope = {}): Promise<Job<Data> | undefined> {
  const { context, queue } = binding;
  const { tenant } = check(tenantScope, scope, 'get');
  const [job, policy] = await Promise.all([findJob(binding, id, tenant), readPolicy(context, queue, binding.policy)]);
  return job && toJob(queue, job, policy, context.store.now());
}

export async function list<Data>(
  { context, queue, policy: own }: Binding,
  given: ListOptions = {},
): Promise<JobPage<Data>> {
  const { store, patiently } = context;
  const { limit, cursor, order, ...wanted } = check(listOptions, given, 'list');
  const page = { limit: limit + 1, after: cursor, reverse: order === 'newest' };
  const now = store.now();
  const [found, policy] = await Promise.all([
    patiently(() => store.list(queue, toStoreFilter(wanted), page)),
    readPolicy(context, queue, own),
  ]);
  const asOf = wanted.state?.includes('scheduled') ? now : store.now();
  const jobs = found.slice(0, limit).map((job) => toJob<Data>(queue, job, policy, asOf));
  return { jobs, cursor: found.length > limit ? jobs.at(-1)?.id : undefined };
}

export async function counts(
  { context, queue }: Binding,
  scope: TenantScope & { group?: string } = {},
): Promise<Counts> {
  const checked = check(countOptions, scope, 'counts');
  return context.patiently(() => context.store.count(queue, checked));
}
