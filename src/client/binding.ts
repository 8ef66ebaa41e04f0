import { VerdictqError } from '../model/errors.ts';
import { isId } from '../model/id.ts';
import type { StoredJob } from '../model/job.ts';
import type { Policy } from '../model/policy.ts';
import type { Schema } from '../model/schema.ts';
import type { Context } from '../worker/context.ts';

/** What a queue's handle was made with. */
export interface Binding {
  readonly context: Context;
  readonly queue: string;
  /** The handle's own options. A published policy overrules them. */
  readonly policy: Policy;
  readonly schema: Schema | undefined;
  readonly delivery: true | undefined;
}

/** Text that is no id names no job, and neither does another tenant's id. */
export async function findJob(
  { context, queue }: Binding,
  id: string,
  tenant: string | undefined,
): Promise<StoredJob | undefined> {
  if (typeof id !== 'string')
    throw new VerdictqError('INVALID_ARGUMENT', `A job's id is text: the id in what add resolved to.`);
  const [job] = await context.patiently(async () => (isId(id) ? context.store.get(queue, [id]) : []));
  return tenant === undefined || job?.tenant === tenant ? job : undefined;
}

export function notFound(queue: string, id: string): VerdictqError {
  const shown = JSON.stringify(id.slice(0, 40));
  return new VerdictqError(
    'NOT_FOUND',
    `Queue '${queue}' has no job ${shown}. Check the id, tenant and namespace; retention may have removed it.`,
  );
}
