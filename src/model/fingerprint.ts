import type { JobError } from './history.ts';
import type { Kind, Status } from './job.ts';
import { storable } from './text.ts';

/** Marks a job with an unresolved failure, by which health groups it. */
export function stampFailure(status: Status, kind: Kind, error: JobError | undefined, now: number): void {
  status.kind = kind;
  status.code = error?.code ?? '';
  status.message = storable(error?.message ?? '', 400);
  status.fingerprint = `${kind}:${status.code || storable(masked(status.message), 160)}`;
  status.failedAt = now;
}

export function clearFailure(status: Status): void {
  status.kind = '';
  status.code = '';
  status.message = '';
  status.fingerprint = '';
  status.failedAt = 0;
}

/** Any word with a digit in it is taken for an id or a number. */
function masked(message: string): string {
  return message
    .replace(/[\w.+-]+@[\w.-]+/g, '*')
    .replace(/[\w-]+/g, (word) => (/\d/.test(word) || /^[a-f]{8,}$/i.test(word) ? '*' : word))
    .replace(/\s+/g, ' ')
    .trim();
}
