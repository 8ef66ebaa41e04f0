import { execFile } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import { Kysely, PostgresDialect } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { fromDrizzle, fromKnex, fromKysely, fromPrisma } from '../../../src/store/postgres/adapters.ts';
import { freshPlace, openClient } from '../../support/clients.ts';
import { scratchFolder } from '../../support/processes.ts';
import { openPool } from './databases.ts';

async function generatePrismaClient() {
  const cwd = scratchFolder();
  symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
  writeFileSync(
    join(cwd, 'schema.prisma'),
    `generator client {\n provider = "prisma-client-js"\n output = "client"\n}\ndatasource db {\n provider = "postgresql"\n}`,
  );
  // Generating needs no schema engine, and naming one keeps Prisma from downloading it or reporting home.
  const env = { ...process.env, CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: process.execPath };
  await promisify(execFile)(resolve('node_modules/.bin/prisma'), ['generate'], { cwd, env });
  return createRequire(import.meta.url)(join(cwd, 'client')).PrismaClient;
}

const libraries = {
  Kysely(url) {
    const db = new Kysely({ dialect: new PostgresDialect({ pool: openPool(url) }) });
    return { db, adapt: fromKysely, transaction: (work) => db.transaction().execute(work) };
  },
  Drizzle(url) {
    const db = drizzle(openPool(url));
    return { db, adapt: (trx) => fromDrizzle(trx, sql), transaction: (work) => db.transaction(work) };
  },
  Knex(url) {
    const db = knex({ client: 'pg', connection: url });
    onTestFinished(() => db.destroy());
    return { db, adapt: fromKnex, transaction: (work) => db.transaction(work) };
  },
  async Prisma(url) {
    const PrismaClient = await generatePrismaClient();
    const db = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    onTestFinished(() => db.$disconnect());
    return {
      db,
      adapt: fromPrisma,
      transaction: (work) => db.$transaction(work, { maxWait: 30_000, timeout: 30_000 }),
    };
  },
};

test.each(Object.keys(libraries))('with %s, a rollback leaves no job and a commit wakes a worker', async (name) => {
  const place = freshPlace();
  const { db, adapt, transaction } = await libraries[name](place.url);
  const queue = (await openClient(place, { poll: '1h' })).queue('jobs');
  const seen = [];
  await queue.work((job) => void seen.push(job.data));
  const data = { text: `?, $1, :name, 'é' and \\ stay text` };

  const undone = transaction(async (trx) => {
    await queue.addMany([{ data: 1 }, { data: 2, idempotencyKey: 'k' }], { tx: adapt(trx) });
    throw new Error('undo');
  });
  await expect(undone).rejects.toThrow('undo');
  const [first, second] = await transaction(async (trx) => [
    await queue.add(data, { tx: adapt(trx), idempotencyKey: 'k' }),
    await queue.add(data, { tx: adapt(trx), idempotencyKey: 'k' }),
  ]);

  expect([first.added, second]).toEqual([true, { id: first.id, added: false }]);
  await expect.poll(() => seen).toEqual([data]);
  expect((await queue.list()).jobs).toHaveLength(1);
  expect(() => adapt(db)).toThrow('takes a transaction');
});
