import { z } from 'zod';
import { invalid } from '../model/errors.ts';
import type { History } from '../model/history.ts';
import type { NewJob } from '../model/job.ts';
import { encodeJson } from '../model/json.ts';
import { type CheckedJobOptions, type JobOptions, jobOptions, newJob } from '../model/new-job.ts';
import { check, options } from '../model/options.ts';
import { describeIssues, type Schema } from '../model/schema.ts';
import { traceAdd, tracer } from '../worker/tracing.ts';
import type { AddBuffer, Added } from './add-buffer.ts';
import type { Binding } from './binding.ts';

export interface AddOptions extends JobOptions {
  /**
   * The caller's open transaction: a PostgreSQL connection, or a better-sqlite3 connection after
   * `BEGIN IMMEDIATE`. The job then exists only if that commits. Redis and NATS refuse it.
   */
  tx?: unknown;
}

/** One job for `addMany`. */
export interface JobToAdd<Data = unknown> extends JobOptions {
  data: Data;
}

export const tx = z
  .unknown()
  .refine((value) => value !== null, 'is null. Pass an open transaction, or leave it out')
  .optional();
const addOptions = options({ ...jobOptions.shape, tx });
const manyOptions = options({ tenant: jobOptions.shape.tenant, tx });
const jobToAdd = options({ data: z.unknown().optional(), ...jobOptions.shape });
const NO_OPTIONS: z.output<typeof addOptions> = {};

export function add(binding: Binding, buffer: AddBuffer, data: unknown, given: AddOptions | undefined): Promise<Added> {
  // Not `async`, which would cost every add a second promise.
  return traced(
    binding,
    (fixed) =>
      new Promise((resolve, reject) => {
        const checked = given === undefined ? NO_OPTIONS : check(addOptions, given, 'add');
        const job = draft(data, checked, fixed, 'data', binding.context.store.now());
        const answer = (added: Added[]) => added[0] && resolve(added[0]);
        send(binding, buffer, { jobs: [job], resolve: answer, reject }, checked.tx, () => 'data');
      }),
  );
}

export function addMany(
  binding: Binding,
  buffer: AddBuffer,
  entries: readonly JobToAdd[],
  given: unknown = {},
): Promise<Added[]> {
  return traced(
    binding,
    (fixed) =>
      new Promise((resolve, reject) => {
        const { tenant, tx } = check(manyOptions, given, 'addMany');
        if (!Array.isArray(entries)) throw invalid('addMany takes an array, as in addMany([{ data, key }]).');
        const now = binding.context.store.now();
        const jobs = Array.from(entries, (entry, at) => {
          const checked = check(jobToAdd, entry, `addMany: jobs[${at}]`);
          checked.tenant ??= tenant;
          if (tenant !== undefined && checked.tenant !== tenant) {
            throw invalid(`addMany: jobs[${at}] names another tenant than the call does.`);
          }
          return draft(checked.data, checked, fixed, `jobs[${at}].data`, now);
        });
        send(binding, buffer, { jobs, resolve, reject }, tx, (at) => `jobs[${at}].data`);
      }),
  );
}

/** What every job of one call starts its history with. */
type Fixed = Pick<History, 'delivery' | 'trace'>;

function traced<Result>({ queue, delivery }: Binding, work: (fixed: Fixed) => Promise<Result>): Promise<Result> {
  const active = tracer();
  return active ? traceAdd(active, queue, (trace) => work({ delivery, trace })) : work({ delivery });
}

function draft(data: unknown, given: CheckedJobOptions, fixed: Fixed, subject: string, now: number): NewJob {
  if (given.delay !== undefined && given.runAt !== undefined) throw invalid('A job takes delay or runAt, not both.');
  return newJob(encodeJson(data, subject), given, fixed, now);
}

function send(
  binding: Binding,
  buffer: AddBuffer,
  caller: Parameters<AddBuffer['push']>[0],
  tx: unknown,
  subject: (at: number) => string,
) {
  const write = () => {
    if (tx === undefined) buffer.push(caller);
    else buffer.write(caller.jobs, tx).then(caller.resolve, caller.reject);
  };
  const validating = binding.schema && validate(binding.schema, caller.jobs, subject);
  if (validating) validating.then(write, caller.reject);
  else write();
}

/**
 * Checks the data as a worker will read it, after JSON. It is synchronous if the schema is, so that
 * an add can join a synchronous SQLite transaction.
 */
export function validate(schema: Schema, jobs: readonly Pick<NewJob, 'data'>[], subject: (at: number) => string) {
  const results = jobs.map(({ data }) => schema['~standard'].validate(JSON.parse(data)));
  const judge = (result: Awaited<(typeof results)[number]>, at: number) => {
    if (result.issues)
      throw invalid(`The data fails the queue's schema. ${describeIssues(result.issues, subject(at))}.`);
  };
  const immediate = results.filter((result): result is Awaited<typeof result> => !(result instanceof Promise));
  if (immediate.length < results.length) return Promise.all(results).then((all) => all.forEach(judge));
  immediate.forEach(judge);
  return undefined;
}
