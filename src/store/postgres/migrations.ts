import { readFileSync } from 'node:fs';
import { check, options } from '../../model/options.ts';
import { schemaName } from './options.ts';

interface Migration {
  /** The oldest format whose release can use the store after this step. */
  usableFrom: number;
  /** In the folder sql/. */
  files: readonly string[];
}

// biome-ignore format: a file uses only the types of those before it
const MIGRATIONS: readonly Migration[] = [
  {
    usableFrom: 1,
    files: [
      'tables', 'wire', 'gate', 'lanes', 'tallies', 'add', 'write', 'pick', 'bundle', 'claim', 'upkeep', 'controls',
      'read', 'survey', 'list', 'records', 'entry',
    ],
  },
];

export const FORMAT = MIGRATIONS.length;

/**
 * A script that brings the schema up to this release's format, from any earlier one or from nothing.
 * It is one transaction, and is safe to run twice or from several sessions at once.
 *
 * @example await admin.query(migrationSql({ schema: 'verdictq' }));
 */
export function migrationSql(given: { schema?: string } = {}): string {
  const { schema } = check(options({ schema: schemaName }), given, 'migrationSql');
  const steps = MIGRATIONS.map(
    ({ usableFrom, files }, at) => `
DO $migration$ BEGIN
IF (SELECT version FROM format) > ${at} THEN RETURN; END IF;
EXECUTE $step$
${files.map((file) => readFileSync(new URL(`sql/${file}.sql`, import.meta.url), 'utf8')).join('\n')}$step$;
UPDATE format SET version = ${at + 1}, usable_from = ${usableFrom};
END $migration$;
`,
  );
  return `BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(hashtextextended('verdictq migration of :schema', 0));
SET LOCAL search_path = :schema, pg_temp;

-- IF NOT EXISTS would need the right to create, even where there is nothing to create.
DO $setup$ BEGIN
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${schema}') THEN CREATE SCHEMA :schema; END IF;
IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '${schema}' AND tablename = 'format') THEN
  CREATE TABLE :schema.format (version int PRIMARY KEY, usable_from int NOT NULL);
  INSERT INTO :schema.format VALUES (0, 0);
END IF;
END $setup$;
${steps.join('')}
COMMIT;
`.replaceAll(':schema', `"${schema}"`);
}
