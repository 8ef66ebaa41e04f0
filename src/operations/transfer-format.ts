import { z } from 'zod';
import { isId } from '../model/id.ts';
import { CAUSES, FINAL_STATES, KINDS, SENT, WAITING_STATES } from '../model/job.ts';
import { fits, MAX_DATA_BYTES } from '../model/json.ts';
import { laneLimits, queueLimits } from '../model/limits.ts';
import { duration, label, name, whole } from '../model/options.ts';
import { policyOptions } from '../model/policy.ts';

// An export is JSON Lines: a header, the records, each queue with its lanes and jobs, and an end.
// Data, history and records stay the text that was stored, so no digit or escape of them changes.

export const FORMAT = 'verdictq-export';
export const VERSION = 1;

/** How far each import has come. */
export const IMPORTS_ROOT = 'imports';
/** These describe the processes on one store and what was done to it, and would be false of another. */
export const LOCAL_ROOTS: ReadonlySet<string> = new Set(['workers', 'watch', IMPORTS_ROOT]);

const MAX_HISTORY_BYTES = 256 * 1024;

const id = z.string().refine(isId, 'is not an id');
const instant = z.number().min(0).max(1e14);
const remark = z
  .string()
  .refine((text) => fits(text, 8192) && text.isWellFormed() && !text.includes('\0'), 'is not storable text');

function jsonText(maxBytes: number, shape: z.ZodType = z.unknown()) {
  return z.string().refine(
    (text) => {
      try {
        return fits(text, maxBytes) && text.isWellFormed() && shape.validate(JSON.parse(text));
      } catch {
        return false;
      }
    },
    `is not the JSON text that export writes, of at most ${maxBytes / 1024} KiB`,
  );
}

/** Only what a reader would trip over. */
const entries = z.array(z.object({})).optional();
const history = z.object({ attempts: z.int().optional(), runs: entries, actions: entries, steps: entries });

/** A field that is '', 0 or false is left out of the file. */
const job = z.strictObject({
  id,
  state: z.enum([...WAITING_STATES, ...FINAL_STATES]),
  tenant: name.default(''),
  key: label.default(''),
  group: label.default(''),
  priority: whole(-100, 100).default(0),
  idempotencyKey: label.default(''),
  unique: label.default(''),
  bundle: label.default(''),
  bundleId: id.default(''),
  createdAt: instant.default(0),
  runAt: instant.default(0),
  changedAt: instant.default(0),
  expiresAt: instant.default(0),
  solo: z.boolean().default(false),
  tried: z.boolean().default(false),
  sent: z.enum(['', ...SENT]).default(''),
  cause: z.enum(['', ...CAUSES]).default(''),
  code: remark.default(''),
  kind: z.enum(['', ...KINDS]).default(''),
  fingerprint: label.default(''),
  message: remark.default(''),
  failedAt: instant.default(0),
  data: jsonText(MAX_DATA_BYTES),
  history: jsonText(MAX_HISTORY_BYTES, history).default(''),
});

export const JOB_FIELDS = job.keyof().options;

const policy = policyOptions.extend({ backoff: z.union([z.enum(['exponential', 'custom']), z.array(duration)]) });

export const header = z.object({
  format: z.literal(FORMAT),
  version: z.int(),
  /** Tells a repeat of one file from a later export of the same store. */
  id,
});

export const entry = z.discriminatedUnion('type', [
  z.strictObject({
    type: z.literal('record'),
    key: z
      .string()
      .max(1024)
      .regex(/^[\w=-]+(\.[\w=-]+)*$/, `is not a record's key`),
    value: z
      .string()
      .refine(
        (text) => fits(text, MAX_DATA_BYTES) && text.isWellFormed() && !text.includes('\0'),
        'is not storable text',
      ),
  }),
  z.strictObject({
    type: z.literal('queue'),
    queue: name,
    paused: z.boolean(),
    policy: policy.optional(),
    override: queueLimits.optional(),
  }),
  z.strictObject({
    type: z.literal('lane'),
    queue: name,
    tenant: name.default(''),
    key: label.default(''),
    paused: z.boolean(),
    override: laneLimits.optional(),
  }),
  z.strictObject({ type: z.literal('job'), queue: name, job }),
  z.strictObject({ type: z.literal('end'), entries: z.int() }),
]);

export type Entry = z.output<typeof entry>;
export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

export interface TransferCounts {
  queues: number;
  lanes: number;
  jobs: number;
  records: number;
}

export function noTransfers(): TransferCounts {
  return { queues: 0, lanes: 0, jobs: 0, records: 0 };
}
