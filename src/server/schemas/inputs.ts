// The types of what requests hold. Ranges and other rules are the library's, which checks them again.

import { z } from 'zod';
import { DURATION_RULE } from '../../model/duration.ts';
import { CAUSES, KINDS, SENT, STATES } from '../../model/job.ts';
import { name, options } from '../../model/options.ts';
import { IF_FAILED, MAX_DEPENDENCIES } from '../../model/waits.ts';

export const tenant = name.optional().describe(`Keeps the call within one tenant. A tenant's token always does.`);

export const text = (description: string) => z.string().optional().describe(description);

export const duration = z
  .union([z.number(), z.string()], { error: DURATION_RULE })
  .describe(`A number of milliseconds, or text with a unit such as '30s', '2m' or '7d'.`);

/** In a query, where milliseconds come as text too. */
export const queryDuration = z.string().transform((given) => (/^\d+$/.test(given) ? Number(given) : given));

export const time = z.iso
  .datetime({ offset: true, error: 'must be ISO 8601 text with a zone and seconds, such as 2030-01-31T09:00:00Z' })
  .transform((iso) => new Date(iso));

export const json = z.unknown().describe('Any JSON.');

/** In a query. */
export const flag = z.stringbool({ error: 'must be true or false' }).optional();

/** A list that is too long is refused without every entry being checked first. */
export function listOf<Entry extends z.ZodType>(entry: Entry, most: number) {
  return z
    .preprocess(
      (given) => (Array.isArray(given) ? given.slice(0, most + 1) : given),
      z.array(entry, { error: 'must be a list' }).max(most, `may have at most ${most} entries`),
    )
    .nonoptional();
}

export const paging = {
  // A job can take 768 KiB, so this bounds an answer more tightly than the library does.
  limit: z.coerce.number().int().min(1).max(500).default(100),
  cursor: text('From the page before.'),
};

export const rate = options({ limit: z.int(), per: duration });

export const pace = z
  .union([z.number(), rate], { error: 'must be jobs a second, or { limit, per }' })
  .optional()
  .describe('Jobs a second. A revival answers at once, having spread the due times; cancel and remove take that long.');

const orLifted = <Schema extends z.ZodType>(schema: Schema, rule: string) =>
  z.union([schema, z.literal(false)], { error: `must be ${rule}, or false to lift the limit` }).optional();

export const tenantLimits = {
  maxRunning: orLifted(z.int(), 'a whole number'),
  rate: orLifted(rate, '{ limit, per }'),
};

export const laneLimits = {
  ...tenantLimits,
  ordered: z.boolean().optional(),
  breaker: orLifted(options({ failures: z.int(), cooldown: duration }), '{ failures, cooldown }'),
};

export const queueLimits = {
  ...tenantLimits,
  perTenant: options(tenantLimits).optional(),
  perLane: options(laneLimits).optional(),
};

/** Each names at most one job, of `tenant` or else of those with no tenant. */
export const jobNames = {
  unique: text('The unfinished job that holds this name, in the tenant or else with no tenant.'),
  idempotencyKey: text('The kept job that has this key, in the tenant or else with no tenant.'),
};

export const ONE_LANE =
  'tenant and key then name one lane, so to leave either out is to ask for the jobs that have none.';

export const filter = {
  state: z.preprocess((state) => [state].flat(), listOf(z.enum(STATES), STATES.length)).optional(),
  key: z.string().optional(),
  lane: flag.describe(ONE_LANE),
  group: z.string().optional(),
  ...jobNames,
  kind: z.enum(KINDS).optional(),
  cause: z.enum(CAUSES).optional(),
  code: z.string().optional(),
  fingerprint: text('From a failure group of the health report.'),
  sent: z.enum(SENT).optional(),
  since: time.optional().describe('The last change of state was at or after this.'),
  until: time.optional().describe('The last change of state was at or before this.'),
};

/** What a job and a schedule's jobs have in common. */
export const jobTemplate = {
  data: json.optional(),
  key: text(`With the tenant, names the job's lane.`),
  priority: z
    .int()
    .optional()
    .describe('From -100 to 100; higher runs first within a lane, and 100 also passes other lanes.'),
  ttl: duration.optional(),
  maxAttempts: z.int().optional(),
  unique: text('A name that at most one unfinished job holds.'),
  group: text('An indexed label for a fan-out.'),
};

/** What every call that adds takes. */
export const timing = {
  delay: duration.optional(),
  runAt: time.optional(),
  ttl: duration.optional(),
  idempotencyKey: text('Makes the request safe to repeat, for as long as what it added is kept.'),
};

const dependency = z.union([z.string(), options({ queue: z.string(), id: z.string() })], {
  error: `must be a job's id, or { queue, id }`,
});

export const newJob = {
  ...jobTemplate,
  ...timing,
  bundle: text('Jobs of this name that have not yet run go together.'),
  backoff: z
    .union([duration, listOf(duration, 100)], { error: 'must be a duration, or a list of up to 100' })
    .optional()
    .describe(`In place of the queue's. The last entry of a list repeats.`),
  ifExists: z
    .enum(['keep', 'replace'])
    .optional()
    .describe('With replace, a waiting holder of the unique name takes this data, due time and priority.'),
  after: listOf(dependency, MAX_DEPENDENCIES)
    .optional()
    .describe('Waits until these jobs of its own tenant have succeeded. A bare id is in the same queue.'),
  ifFailed: z.enum(IF_FAILED).optional().describe('What happens if one of after ends otherwise. Default park.'),
};

export const jobChanges = options({
  runAt: timing.runAt,
  delay: timing.delay,
  priority: jobTemplate.priority,
  data: jobTemplate.data,
  maxAttempts: jobTemplate.maxAttempts,
}).describe('A delay of 0 runs the job now. A dead or parked job takes data alone.');
