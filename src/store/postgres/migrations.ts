import { check, options } from '../../model/options.ts';
import { CODE, type Code, MARKS, readSql } from './code.ts';
import { schemaName } from './options.ts';

/**
 * One step for each format. A released step is never edited: format 1's holds the functions that its release calls.
 * While that release may be connected, a later step
 *
 * - may add tables, sequences, indexes that are not unique, and columns at the end of any table but `queues`, each
 *   nullable or with a constant default. The old release leaves such a column as it is, or at its default in a row that
 *   it inserts, and it deletes a row of `lanes` or `tenants` that it finds empty;
 * - may not name a column as format 1 names a variable or an alias (`final`, `holder`, `clock`, `at`), which would make
 *   its statements ambiguous;
 * - may not change `queues` or the stored type `shift`, whose rows format 1 builds by position, nor drop, rename or
 *   retype anything.
 *
 * Everyone waits while a step holds a table's lock, and an index on `jobs` reads all of it. So a step takes all its locks
 * first, as format-2/locks.sql does.
 */
// biome-ignore format: a file uses only the types of those before it
export const STEPS: readonly string[] = [
  readSql('format-1', [
    'tables', 'wire', 'gate', 'lanes', 'tallies', 'add', 'write', 'pick', 'bundle', 'claim', 'upkeep', 'controls',
    'read', 'survey', 'list', 'records', 'entry',
  ]),
  readSql('format-2', ['locks', 'tables']),
];

/**
 * A script that brings the schema up to this release's format, from any earlier one or from nothing, and installs this
 * release's functions. Each step is one transaction. It is safe to run twice, or from several sessions at once.
 *
 * @example await admin.query(migrationSql({ schema: 'verdictq' }));
 */
export function migrationSql(given: { schema?: string } = {}): string {
  const { schema } = check(options({ schema: schemaName }), given, 'migrationSql');
  return script(schema, STEPS, CODE);
}

export function script(schema: string, steps: readonly string[], code: Code): string {
  const installed = `to_regproc('run_${code.id}') IS NOT NULL`;
  const retire = readSql('script', ['retire']).replaceAll(':marks', MARKS).replaceAll(':code', code.id);
  const [first = '', ...later] = steps.map(
    (step, at) => `IF (SELECT version FROM format) > ${at} THEN RETURN; END IF;
${create(step)}UPDATE format SET version = ${at + 1}, usable_from = greatest(usable_from, 1);
`,
  );
  return [
    readSql('script', ['setup']),
    first,
    // Committed by itself, since the later steps hold format 1's calls back by it.
    `IF to_regproc('unchecked_perform') IS NOT NULL THEN RETURN; END IF;\n${create(readSql('format-2', ['guard']))}`,
    ...later,
    `${retire}IF ${installed} THEN RETURN; END IF;\n${create(code.text)}`,
  ]
    .map(transaction)
    .join('\n')
    .replaceAll(':schema', `"${schema}"`);
}

/** DDL that waits for a lock makes every later statement wait too. So it gives way at once, and tries again. */
function create(statements: string): string {
  return `earlier := ARRAY(
  SELECT oid FROM pg_class WHERE relnamespace = ':schema'::regnamespace
  UNION ALL SELECT oid FROM pg_proc WHERE pronamespace = ':schema'::regnamespace);
LOOP BEGIN
SET LOCAL lock_timeout = '100ms';
EXECUTE $step$
${statements}$step$;
EXIT;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  IF clock_timestamp() > now() + interval '50 s' THEN
    RAISE lock_not_available USING MESSAGE =
      'An open transaction has kept the migration from a table for 50 s. Find it in pg_stat_activity, end it, and migrate again';
  END IF;
  PERFORM pg_sleep(0.5);
END; END LOOP;
${readSql('script', ['grants'])}`;
}

/** Format 1's release migrates under the same lock. */
function transaction(body: string): string {
  return `BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(hashtextextended('verdictq migration of :schema', 0));
SET LOCAL search_path = :schema, pg_temp;
DO $migration$ DECLARE earlier oid[]; BEGIN
${body}END $migration$;
COMMIT;
`;
}
