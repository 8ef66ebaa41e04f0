import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { contextOf } from '../../../src/client/internals.ts';
import { drive, times } from '../../../src/store/conformance/fixture.ts';
import { CALL_BYTES } from '../../../src/store/contract.ts';
import { many, openClient } from '../../support/clients.ts';
import { newFile } from './files.ts';

const LARGE = 'x'.repeat(400 * 1024);
const CLAIM = { changes: [], token: 't', worker: 'w', lease: 60_000, maxBundle: 10, solo: true, repeat: false };

/** A store whose driver counts the characters that each transaction reads. */
async function metered() {
  const read = [0];
  const count = (row) => {
    read[read.length - 1] += JSON.stringify(row ?? '').length;
    return row;
  };
  class Metered extends Database {
    prepare(text) {
      const statement = super.prepare(text);
      const [run, get, all, iterate] = ['run', 'get', 'all', 'iterate'].map((name) => statement[name].bind(statement));
      return Object.assign(statement, {
        run: (...values) => (text.startsWith('BEGIN') && read.push(0) && run()) || run(...values),
        get: (...values) => count(get(...values)),
        all: (...values) => count(all(...values)),
        *iterate(...values) {
          for (const row of iterate(...values)) yield count(row);
        },
      });
    }
  }
  const client = await openClient(newFile().place, { sqlite: { driver: Metered } });
  return { queue: client.queue('jobs'), store: contextOf(client).store, read };
}

test('no transaction reads much more than a call may carry', async () => {
  const { queue, store, read } = await metered();
  const ids = (await queue.addMany(many(40, () => ({ data: LARGE })))).map(({ id }) => id);
  const keys = ids.map((_, n) => `large.${n}`);
  await store.putRecords(keys.map((key) => ({ key, value: JSON.stringify(LARGE) })));
  const jobs = await store.get('jobs', ids);
  expect([jobs.map(({ id }) => id), (await store.getRecords(keys)).map(({ key }) => key)]).toEqual([ids, keys]);
  await store.list('jobs', {}, { limit: 500 });
  await store.scanRecords('large.', {}).next();
  await store.write(
    'jobs',
    jobs.slice(20).map((job) => ({ job, next: { ...job, solo: true } })),
  );
  await store.claim('jobs', { ...CLAIM, limit: 1000 });
  expect(Math.max(...read)).toBeLessThan(CALL_BYTES + 2 * LARGE.length);
});

test('large jobs are pruned in several calls, each of which says that some are left', async () => {
  const { queue, store } = await metered();
  const added = await queue.addMany(many(60, () => ({ data: LARGE })));
  const jobs = await store.get(
    'jobs',
    added.map(({ id }) => id),
  );
  await store.write(
    'jobs',
    jobs.map((job) => ({ job, next: { ...job, state: 'cancelled' } })),
  );
  const prune = async () => (await store.prune('jobs', 'cancelled', store.now() + 1000, 1000)).oldest;
  expect([await prune(), await prune()]).toEqual([expect.any(Number), undefined]);
  expect((await queue.counts()).cancelled).toBe(0);
});

test('a watcher hears of each write once, and of nothing from before it began', async () => {
  const { place } = newFile();
  const [here, there] = [await openClient(place), await openClient(place)];
  await there.queue('jobs').add('before');
  contextOf(there).store.tell('jobs', 'before');
  await there.queue('jobs').counts();
  const heard = [];
  contextOf(here).store.watch('jobs', (note = 'hint') => heard.push(note));
  for (const [client, note] of [
    [here, 'first'],
    [there, 'second'],
  ]) {
    await client.queue('jobs').add({});
    await there.queue('other').add({});
    contextOf(there).store.tell('jobs', note);
    await expect.poll(() => heard).toContain(note);
  }
  expect(heard).toEqual(['hint', 'first', 'hint', 'second']);
});

test('a claim reads no more when a thousand solo jobs wait than when ten do', async () => {
  const { store, read } = await metered();
  const { add, claim } = drive(store);
  const readByClaim = async (more) => {
    await add(...times(more, { solo: true }));
    read.length = 0;
    expect(await claim(1, { solo: true })).toHaveLength(1);
    return Math.max(...read);
  };
  const few = await readByClaim(10);
  expect(await readByClaim(1000)).toBeLessThan(2 * few);
});
