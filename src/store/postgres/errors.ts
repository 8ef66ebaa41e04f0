import { VerdictqError } from '../../model/errors.ts';

export const LOCK_NOT_AVAILABLE = '55P03';

/** A lost connection, a rollback, a lack of disk or memory, a wait for a lock, a shutdown, a fault of I/O, a standby. */
const PASSING = /^(08|40|53|55P03|57|58|25006)/;

const ADVICE: [RegExp, string][] = [
  [/^28/, 'Check the user and password in the URL.'],
  [/^3D000/, 'Create the database, or correct the URL.'],
  [/^42501/, 'Grant this role what docs/postgres.md lists, or run `verdictq migrate` as one that may create.'],
  [/^(3F000|42P01|42883)/, 'Run `verdictq migrate` on this database, or correct postgres.schema.'],
  [/^53[12]00/, 'Free some disk or memory on the server. What is stored is safe.'],
  [/^25006/, 'Point the URL at the primary.'],
];

/** The server's code for an error, also through a library that wraps it. */
export function sqlState(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return 'severity' in error && 'code' in error ? String(error.code) : sqlState(error.cause);
}

export function unavailable(error: unknown): VerdictqError {
  if (error instanceof VerdictqError) return error;
  const state = sqlState(error);
  // A refusal on several addresses has a code and no message.
  const reason = error instanceof Error ? error.message || String(Reflect.get(error, 'code')) : String(error);
  const advice = ADVICE.find(([states]) => states.test(state ?? ''))?.[1] ?? '';
  const message =
    state === undefined
      ? `PostgreSQL cannot be reached: ${reason}. Check that it is running, and the URL.`
      : `PostgreSQL refused: ${reason}. ${advice}`.trim();
  return new VerdictqError('STORE_UNAVAILABLE', message, {
    cause: error,
    retryable: state === undefined || PASSING.test(state),
  });
}
