import { type ErrorCode, VerdictqError } from '../model/errors.ts';

/** The status of every code that the API answers with: the library's own, and those that only HTTP has. */
export const STATUSES = {
  INVALID_ARGUMENT: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  METHOD_NOT_ALLOWED: 405,
  PARKED: 409,
  WRONG_STATE: 409,
  CONFLICT: 409,
  TOO_LARGE: 413,
  NOT_JSON: 415,
  INTERNAL: 500,
  UNSUPPORTED: 501,
  STORE_UNAVAILABLE: 503,
  CLOSED: 503,
  TIMEOUT: 504,
} as const satisfies Record<ErrorCode, number> & Record<string, number>;

/** A request that the server turns down before the library sees it. */
export class Refusal extends Error {
  readonly code: keyof typeof STATUSES;

  constructor(code: keyof typeof STATUSES, message: string) {
    super(message);
    this.code = code;
  }
}

/** Passes on what the library found, and turns its `undefined` or `false` into a 404. */
export function found(what: string) {
  return <Value>(value: Value | undefined | false): Value => {
    if (value === undefined || value === false)
      throw new Refusal('NOT_FOUND', `There is no such ${what}. Check its name or id, and the tenant.`);
    return value;
  };
}

export function isExpected(error: unknown): error is Refusal | VerdictqError {
  return error instanceof Refusal || error instanceof VerdictqError;
}

export function errorResponse(error: Refusal | VerdictqError, headers: Record<string, string> = {}): Response {
  const { code, message } = error;
  const ids = 'ids' in error ? error.ids : undefined;
  return Response.json(
    { error: { code, message, ids } },
    { status: STATUSES[code], headers: code === 'UNAUTHORIZED' ? { 'www-authenticate': 'Bearer' } : headers },
  );
}
