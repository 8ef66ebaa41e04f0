import { invalid } from '../../model/errors.ts';
import { sqlState, unavailable } from './errors.ts';
import type { PostgresClient } from './options.ts';

/** Runs a statement in the caller's transaction. Its time limit is the caller's too. */
export async function queryWithin(tx: unknown, text: string, values: string[]): Promise<unknown[]> {
  if (!isClient(tx)) {
    throw invalid(
      `tx must be a pg client after BEGIN. For Kysely, Drizzle, Knex or Prisma, wrap the transaction with its adapter from 'verdictq/postgres'.`,
    );
  }
  if ('totalCount' in tx) {
    throw invalid(
      'tx is a pool, which has no transaction. Take a client with pool.connect(), and pass it after BEGIN.',
    );
  }
  if ('getTransactionStatus' in tx && typeof tx.getTransactionStatus === 'function') {
    if (!['T', 'E'].includes(tx.getTransactionStatus())) throw invalid('tx is in no transaction. Await BEGIN first.');
  }
  try {
    return (await tx.query(text, values)).rows;
  } catch (error) {
    // A deadlock or a serialization failure is the transaction's, and the caller's loop that retries it knows this error.
    throw sqlState(error)?.startsWith('40') ? error : unavailable(error);
  }
}

function isClient(tx: unknown): tx is PostgresClient {
  return typeof Object(tx).query === 'function';
}
