import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { find, sql } from './server.ts';

export const extension = 'sql.gz';

export async function save({ url }, _, file) {
  const dump = execFileSync(find('pg_dump'), ['--inserts', '--no-owner', url], { encoding: 'utf8' });
  // Those lines are commands of psql's own.
  writeFileSync(file, gzipSync(dump.replace(/^\\(un)?restrict .*/gm, '')));
}

export async function restore({ url }, _, file) {
  await sql(url, gunzipSync(readFileSync(file)).toString());
}
