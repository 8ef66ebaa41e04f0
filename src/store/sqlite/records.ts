import type { RecordWrite, StoredRecord } from '../contract.ts';
import type { Sql } from './sql.ts';

const GET = 'SELECT key, value, version FROM verdictq_records WHERE namespace = ? AND key = ?';
const VERSION = 'SELECT version FROM verdictq_records WHERE namespace = ? AND key = ?';
const DELETE = 'DELETE FROM verdictq_records WHERE namespace = ? AND key = ?';
/** The version is the row id, so a replacement gets one that was never used. */
const PUT = 'INSERT OR REPLACE INTO verdictq_records (namespace, key, value) VALUES (?, ?, ?)';
const RANGE = 'SELECT key, value, version FROM verdictq_records WHERE namespace = ? AND key > ? AND key < ?';

export const RECORD_PAGE = 200;

export function getRecords(sql: Sql, namespace: string, keys: readonly string[]): (StoredRecord | undefined)[] {
  return keys.map((key) => sql.row<StoredRecord>(GET).get(namespace, key));
}

export function putRecords(sql: Sql, namespace: string, writes: readonly RecordWrite[]): boolean[] {
  return writes.map(({ key, value, version }) => {
    if (version !== undefined && version !== (sql.value<number>(VERSION).get(namespace, key) ?? 0)) return false;
    if (value === null) sql.run(DELETE, namespace, key);
    else sql.run(PUT, namespace, key, value);
    return true;
  });
}

export function recordPage(sql: Sql, namespace: string, prefix: string, after: string | undefined, reverse = false) {
  // '~' sorts after every character of a key.
  const [low, high] = reverse ? [prefix, after ?? `${prefix}~`] : [after ?? prefix, `${prefix}~`];
  return sql
    .row<StoredRecord>(`${RANGE} ORDER BY key ${reverse ? 'DESC' : 'ASC'} LIMIT ${RECORD_PAGE}`)
    .all(namespace, low, high);
}
