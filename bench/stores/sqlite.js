import * as plainjob from '../contenders/plainjob.js';
import * as verdictq from '../contenders/verdictq.js';

export const contenders = { verdictq, plainjob };

export async function describe() {
  const { default: Database } = await import('better-sqlite3');
  const database = new Database(':memory:');
  const version = database.prepare('select sqlite_version()').pluck().get();
  database.close();
  return `SQLite ${version}, WAL, synchronous=NORMAL`;
}
