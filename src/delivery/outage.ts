import { VerdictqError } from '../model/errors.ts';
import { Snooze } from '../model/verdict.ts';

/** The store's outage is not the receiver's, so it costs no attempt and does not count towards a breaker. */
export function snoozeOnOutage(error: unknown): never {
  if (!(error instanceof VerdictqError) || error.code !== 'STORE_UNAVAILABLE') throw error;
  throw new Snooze('1s', { reason: 'The store was unavailable, so nothing was sent', cause: error });
}
