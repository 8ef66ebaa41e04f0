import * as graphileWorker from '../contenders/graphile-worker.js';
import * as pgBoss from '../contenders/pg-boss.js';
import * as verdictq from '../contenders/verdictq.js';

export const contenders = { verdictq, 'pg-boss': pgBoss, 'graphile-worker': graphileWorker };

/** Commits reach the disk, as they do by default. */
export const serverOptions = { durable: true };

export async function connectTo(url) {
  const { Client } = await import('pg');
  const client = new Client(url);
  await client.connect();
  return client;
}

/** Making a new server takes seconds, so the old one is emptied instead. */
export async function reset(url) {
  const client = await connectTo(url);
  const { rows } = await client.query(
    `select nspname from pg_namespace where nspname !~ '^(pg_|information_|public$)'`,
  );
  for (const { nspname } of rows) await client.query(`drop schema ${client.escapeIdentifier(nspname)} cascade`);
  await client.query('checkpoint');
  await client.end();
}

export async function describe(url) {
  const client = await connectTo(url);
  const names = ['server_version', 'fsync', 'synchronous_commit', 'shared_buffers'];
  const { rows } = await client.query('select name, current_setting(name) as value from unnest($1::text[]) name', [
    names,
  ]);
  await client.end();
  return `PostgreSQL, ${rows.map(({ name, value }) => `${name} ${value}`).join(', ')}`;
}
