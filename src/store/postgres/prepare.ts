import { z } from 'zod';
import { VerdictqError } from '../../model/errors.ts';
import { type Format, needsMigration, type Opening } from '../opening.ts';
import type { Connections } from './connections.ts';
import { FORMAT, migrationSql } from './migrations.ts';

const OLDEST_SERVER = 14;
/** It may have to wait for the same migration in another process. */
const MIGRATION_DEADLINE = 60_000;

const SERVER = `
  SELECT current_setting('server_version_num')::int / 10000 AS major, current_setting('server_encoding') AS encoding,
    (SELECT count(*) FROM pg_tables WHERE schemaname = $1 AND tablename = 'format') AS formats`;

const serverRow = z.object({ major: z.coerce.number(), encoding: z.string(), formats: z.coerce.number() });
const formatRow = z.object({ version: z.coerce.number(), usableFrom: z.coerce.number() });

/** Refuses a server that cannot hold the store, and migrates if need be. With nothing to migrate it runs no DDL. */
export async function prepare(connections: Connections, schema: string, opening: Opening): Promise<void> {
  const { major, encoding, formats } = serverRow.parse((await connections.query(SERVER, [schema]))[0]);
  if (major < OLDEST_SERVER) {
    throw new VerdictqError('UNSUPPORTED', `This is PostgreSQL ${major}. Use ${OLDEST_SERVER} or later.`);
  }
  // SQL_ASCII stores bytes as they come.
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    throw new VerdictqError(
      'UNSUPPORTED',
      `This database's encoding, ${encoding}, cannot hold every job. Use one created with ENCODING 'UTF8'.`,
    );
  }
  const stored = formats > 0 ? await readFormat(connections, schema) : { version: 0, usableFrom: 0 };
  if (needsMigration(stored, FORMAT, opening)) {
    await connections.query(migrationSql({ schema }), undefined, MIGRATION_DEADLINE);
  }
}

async function readFormat(connections: Connections, schema: string): Promise<Format> {
  const [row] = await connections.query(`SELECT version, usable_from AS "usableFrom" FROM "${schema}".format`);
  return formatRow.parse(row);
}
