// What answers hold. A route's result is checked against these by the compiler.
import { z } from 'zod';
import { CAUSES, KINDS, SENT, STATES } from '../../model/job.ts';
import { VERDICTS } from '../../model/verdict.ts';
import { ALERT_KINDS } from '../../operations/report.ts';

/** The schemas that the OpenAPI document names. */
export const components = new Map<z.core.$ZodType, string>();

export function named<Shape extends z.ZodRawShape>(name: string, shape: Shape) {
  const schema = z.object(shape);
  components.set(schema, name);
  return schema;
}

export const maybeText = z.string().optional();
export const cursor = maybeText.describe('Missing on the last page.');
const milliseconds = z.number().describe('Milliseconds.');

export const done = named('Done', { ok: z.literal(true) });
export const ok = (): z.output<typeof done> => ({ ok: true });

export const added = named('Added', {
  id: z.string(),
  added: z.boolean().describe('False if the idempotency key or unique name was taken; id is then that job.'),
});

export const moved = named('Moved', {
  count: z.int().describe('Jobs that were changed, or in a dry run would be.'),
  skipped: z.int().describe('Jobs that matched and could not be changed.'),
});

export const counts = z.record(z.enum(STATES), z.int());
const verdictCounts = z.partialRecord(z.enum(VERDICTS), z.int());

const error = named('JobError', { message: z.string(), code: maybeText, stack: maybeText });
const sent = z.enum(SENT).optional().describe('no: no byte left. maybe: it left and no answer came. yes: answered.');

const run = named('Run', {
  verdict: z.enum(VERDICTS),
  startedAt: z.date(),
  finishedAt: z.date(),
  worker: maybeText,
  error: error.optional(),
  sent,
  detail: z.unknown().optional(),
  note: maybeText,
});

export const job = named('Job', {
  id: z.string(),
  queue: z.string(),
  state: z.enum(STATES),
  data: z.unknown(),
  tenant: maybeText,
  key: maybeText,
  group: maybeText,
  priority: z.int(),
  idempotencyKey: maybeText,
  unique: maybeText,
  bundleName: maybeText,
  bundleId: maybeText,
  attempts: z.int().describe('0 on a job that is not running means that it was never tried.'),
  maxAttempts: z.int(),
  runs: z.array(run),
  omittedRuns: z.int(),
  actions: z.array(z.object({ action: z.enum(['cancel', 'redrive', 'release']), at: z.date(), by: maybeText })),
  error: error.optional(),
  cause: z.enum(CAUSES).optional(),
  kind: z.enum(KINDS).optional(),
  fingerprint: maybeText,
  sent,
  result: z.unknown().optional(),
  progress: z.unknown().optional(),
  steps: z.array(z.string()),
  worker: maybeText,
  cancelRequested: z.boolean(),
  createdAt: z.date(),
  runAt: z.date(),
  changedAt: z.date(),
  expiresAt: z.date().optional(),
  finishedAt: z.date().optional(),
});

const orLifted = <Schema extends z.ZodType>(schema: Schema) => z.union([schema, z.literal(false)]).optional();
const sharedLimits = {
  maxRunning: orLifted(z.int()),
  rate: orLifted(z.object({ limit: z.int(), per: milliseconds })),
};

const laneLimits = named('LaneLimits', {
  ...sharedLimits,
  ordered: z.boolean().optional(),
  breaker: orLifted(z.object({ failures: z.int(), cooldown: milliseconds })),
});

const queueLimits = named('QueueLimits', { ...sharedLimits, perLane: laneLimits.optional() });

export const lanePolicy = named('LanePolicy', {
  ...laneLimits.shape,
  paused: z.boolean(),
  override: laneLimits.optional(),
});

export const queuePolicy = named('QueuePolicy', {
  ...queueLimits.shape,
  maxAttempts: z.int(),
  backoff: z.union([z.enum(['exponential', 'custom']), z.array(milliseconds)]),
  jitter: z.number(),
  timeout: milliseconds,
  maxLosses: z.int(),
  maxBundle: z.int(),
  keep: z.record(z.string(), z.union([milliseconds, z.literal('forever')])),
  paused: z.boolean(),
  published: z.boolean().describe('False until a worker has started.'),
  override: queueLimits.optional(),
});

export const lane = named('Lane', {
  tenant: maybeText,
  key: maybeText,
  ready: z.int(),
  scheduled: z.int(),
  running: z.int(),
  closed: z.enum(['paused', 'held', 'broken', 'rate-limited', 'full', 'ordered']).optional(),
  closedUntil: z.date().optional(),
  failures: z.int(),
  broken: z.boolean(),
  override: laneLimits.optional(),
});

export const schedule = named('Schedule', {
  name: z.string(),
  tenant: maybeText,
  key: maybeText,
  cron: maybeText,
  timeZone: maybeText,
  every: milliseconds.optional(),
  missed: z.enum(['skip', 'latest', 'all']).optional(),
  data: z.unknown().optional(),
  nextAt: z.date().optional(),
  error: maybeText,
});

const worker = named('Worker', {
  id: z.string(),
  concurrency: z.int(),
  running: z.int(),
  tags: z.array(z.string()),
  startedAt: z.date(),
  seenAt: z.date(),
});

const queueHealth = named('QueueHealth', {
  queue: z.string(),
  counts,
  paused: z.boolean().optional().describe(`Left out for a tenant's token.`),
  oldestReadyAge: milliseconds.optional(),
  throughput: z.object({ perSecond: z.number(), verdicts: verdictCounts }),
  workers: z.array(worker).optional().describe(`Left out of one tenant's report.`),
  closedLanes: z.array(lane),
});

const failureGroup = named('FailureGroup', {
  queue: z.string(),
  kind: z.enum(KINDS),
  fingerprint: z.string(),
  code: maybeText,
  message: z.string(),
  count: z.int(),
  neverTried: z.int(),
  firstSeen: z.date(),
  lastSeen: z.date(),
  sampleId: z.string(),
});

const alert = named('Alert', {
  id: z.string(),
  kind: z.enum(ALERT_KINDS),
  queue: z.string(),
  message: z.string(),
  next: z.string(),
  fingerprint: maybeText,
  tenant: maybeText,
  key: maybeText,
});

export const health = named('Health', {
  asOf: z.date(),
  queues: z.array(queueHealth),
  failures: z.array(failureGroup),
  alerts: z.array(alert),
});

export const caller = named('Caller', {
  namespace: z.string(),
  name: maybeText,
  tenant: maybeText,
  readOnly: z.boolean(),
});

export const endpoint = named('Endpoint', {
  id: z.string(),
  url: z.string(),
  events: z.array(z.string()),
  tenant: maybeText,
  description: maybeText,
  headerNames: z.array(z.string()),
  state: z.enum(['enabled', 'disabled']),
  disabledReason: z.enum(['manual', 'gone', 'failing']).optional(),
  disabledAt: z.date().optional(),
  failingSince: z.date().optional(),
  ...laneLimits.shape,
  verdicts: z
    .record(z.string(), z.enum(['succeeded', 'transient', 'permanent', 'undeliverable', 'suppressed']))
    .describe(`By status, such as '404' or '5xx'.`)
    .optional(),
  encrypted: z.boolean(),
  createdAt: z.date(),
  updatedAt: z.date(),
});

export const finding = named('Finding', {
  check: z.string(),
  level: z.enum(['ok', 'warning', 'danger']),
  message: z.string(),
  fix: maybeText,
});

export const activityPoint = named('ActivityPoint', { at: z.date(), verdicts: verdictCounts });
