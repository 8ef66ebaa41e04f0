import { expect, test } from 'vitest';
import { drive, QUEUE, times } from '../../../src/store/conformance/fixture.ts';
import { freshPlace, many, openClient, openQueue } from '../../support/clients.ts';
import { begin, openBareStore, openPool } from './databases.ts';

test('a job exists only once its transaction commits, and is then counted with no worker alive', async () => {
  const place = freshPlace();
  const client = await openClient(place);
  const queue = client.queue('jobs');
  const [kept, undone] = [await begin(place.url), await begin(place.url)];
  const { id } = await queue.add(1, { tx: kept, tenant: 't', key: 'k' });
  await queue.add(2, { tx: undone });
  expect([await queue.get(id), (await queue.counts()).ready]).toEqual([undefined, 0]);
  await undone.query('ROLLBACK');
  await kept.query('COMMIT');
  expect((await client.health()).queues).toMatchObject([{ queue: 'jobs', counts: { ready: 1 } }]);
  expect((await queue.counts({ tenant: 't' })).ready).toBe(1);
  expect((await queue.list()).jobs).toMatchObject([{ id }]);
});

test('a transaction left open stalls no worker and no other add, and its commit wakes the worker', async () => {
  const place = freshPlace();
  const queue = (await openClient(place, { poll: '1h' })).queue('jobs', { perLane: { maxRunning: 2 } });
  const [tx, other] = [await begin(place.url), await begin(place.url)];
  const lane = { tenant: 't', key: 'k' };
  // It is the first to use the queue, the tenant and the lane.
  const { id } = await queue.add('late', { ...lane, tx, unique: 'u', idempotencyKey: 'i' });
  await queue.work(() => {}, { concurrency: 5 });
  await queue.add('other', { ...lane, tx: other, unique: 'v' });
  await other.query('COMMIT');
  await queue.addMany(many(20, (n) => ({ ...lane, idempotencyKey: `${n}` })));
  await expect.poll(() => queue.counts()).toMatchObject({ succeeded: 21, ready: 0 });
  await tx.query('COMMIT');
  await expect.poll(() => queue.counts()).toMatchObject({ succeeded: 22, ready: 0 });
  expect((await queue.get(id)).state).toBe('succeeded');
});

test.each([
  ['idempotencyKey', 'COMMIT'],
  ['unique', 'ROLLBACK'],
])('an add whose %s an open transaction holds waits alone for its %s', async (field, ending) => {
  const place = freshPlace();
  const queue = (await openClient(place, { timeout: '50s' })).queue('jobs');
  const tx = await begin(place.url);
  const held = await queue.add(0, { tx, [field]: 'name' });
  const waiting = queue.add(1, { [field]: 'name' });
  const neighbours = await Promise.all(times(5, (n) => queue.add(n, { [field]: `other ${n}` })));
  expect([...neighbours, await queue.add(2)].map(({ added }) => added)).toEqual(times(6, true));
  await tx.query(ending);
  expect(await waiting).toMatchObject(ending === 'COMMIT' ? { id: held.id, added: false } : { added: true });
  expect((await queue.counts()).ready).toBe(7);
});

test('an add that waits for a held name neither takes nor needs the turn of adds with other names', async () => {
  const place = freshPlace();
  const { store, add, draft, count } = drive(await openBareStore(place));
  await add({}).then(() => count());
  await store.add(QUEUE, [draft({ unique: 'held' })], await begin(place.url));
  const waiting = [draft({ unique: 'held' })];
  await expect(store.add(QUEUE, waiting)).rejects.toMatchObject({ code: 'CONFLICT' });

  const turn = await begin(place.url);
  await turn.query('SELECT pg_advisory_xact_lock(~id) FROM verdictq.queues WHERE namespace = $1', [place.namespace]);
  const other = add({ unique: 'other' });
  await expect(store.add(QUEUE, waiting)).rejects.toMatchObject({ code: 'CONFLICT' });
  // Had the waiting add stood in line behind the other, that would by now have run out of time.
  await turn.query('COMMIT');
  expect(await other).toHaveLength(1);
});

test('a name whose job a worker is writing is not taken for one that a transaction holds', async () => {
  const place = freshPlace();
  const { store, add, draft } = drive(await openBareStore(place));
  const [id] = await add({ unique: 'u' });
  await (await begin(place.url)).query('UPDATE verdictq.jobs SET version = version WHERE id = $1', [id]);
  const jobs = [draft({ unique: 'u' }), draft({ unique: 'v' })];
  expect(await store.add(QUEUE, jobs)).toEqual([id, jobs[1].id]);
});

test(`anything whose query answers as pg's does still serves as tx, after one probe`, async () => {
  const place = freshPlace();
  const queue = await openQueue({}, place);
  const client = await begin(place.url);
  let statements = 0;
  const tx = { query: (text, values) => ++statements && client.query(text, values) };
  for (const data of [1, 2]) await queue.add(data, { tx });
  await client.query('COMMIT');
  expect([statements, (await queue.counts()).ready]).toEqual([3, 2]);
});

test('an add gives up on a name that an open transaction never lets go', async () => {
  const place = freshPlace();
  const queue = (await openClient(place, { timeout: 200 })).queue('jobs');
  await queue.add(0, { tx: await begin(place.url), unique: 'u' });
  await expect(queue.add(1, { unique: 'u' })).rejects.toMatchObject({ code: 'CONFLICT' });
});

test('a unique name that an open transaction holds is taken to a revive, and the other changes apply', async () => {
  const place = freshPlace();
  const { store, add, draft, change } = drive(await openBareStore(place));
  const dead = await store.get(QUEUE, await add({ state: 'dead', unique: 'u' }, { state: 'dead', unique: 'v' }));
  await store.add(QUEUE, [draft({ unique: 'u' })], await begin(place.url));
  const written = await store.write(
    QUEUE,
    dead.map((job) => change(job, 'ready')),
  );
  expect(written).toEqual(['taken', expect.any(Number)]);
});

test('a job that commits after later ones have run is still given out', async () => {
  const place = freshPlace();
  const { store, add, draft, claim, claimIds } = drive(await openBareStore(place));
  const tx = await begin(place.url);
  const late = await store.add(QUEUE, [draft()], tx);
  await add({}, {});
  expect(await claim()).toHaveLength(2);
  await tx.query('COMMIT');
  expect(await claimIds()).toEqual(late);
});

test('more commits than one step takes in are all counted', async () => {
  const place = freshPlace();
  const { store, draft, count } = drive(await openBareStore(place));
  const tx = await begin(place.url);
  for (let n = 0; n < 1001; n++) await store.add(QUEUE, [draft()], tx);
  await tx.query('COMMIT');
  expect(await store.queues()).toEqual([QUEUE]);
  expect((await count()).ready).toBe(1001);
});

test('records are read and written within the transaction', async () => {
  const place = freshPlace();
  const store = await openBareStore(place);
  const tx = await begin(place.url);
  await store.putRecords([{ key: 'a.b', value: '1', version: 0 }], tx);
  expect(await store.getRecords(['a.b'], tx)).toMatchObject([{ value: '1' }]);
  expect((await store.scanRecords('a.', {}, tx)[Symbol.asyncIterator]().next()).value).toHaveLength(1);
  await tx.query('ROLLBACK');
  expect(await store.getRecords(['a.b'])).toEqual([undefined]);
});

test(`the caller's settings are left as they were, and a serialization failure reaches it as the driver's`, async () => {
  const place = freshPlace();
  const queue = await openQueue({}, place);
  const tx = await begin(place.url, 'ISOLATION LEVEL REPEATABLE READ');
  const settings = async () => (await tx.query(`SELECT name, setting FROM pg_settings WHERE name !~ '^plpgsql'`)).rows;
  const before = await settings();
  await queue.add(0, { tx, idempotencyKey: 'first' });
  expect(await settings()).toEqual(before);
  await queue.add(1, { idempotencyKey: 'k' });
  await expect(queue.add(2, { tx, idempotencyKey: 'k' })).rejects.toMatchObject({ code: '40001' });
});

test('tx refuses a pool, a connection with no transaction, and anything else', async () => {
  const place = freshPlace();
  const queue = await openQueue({}, place);
  const idle = await begin(place.url);
  await idle.query('COMMIT');
  for (const [tx, words] of [
    [openPool(place.url), 'is a pool'],
    [idle, 'BEGIN first'],
    [{}, 'adapter'],
  ]) {
    await expect(queue.add(0, { tx })).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining(words),
    });
  }
  expect((await queue.counts()).ready).toBe(0);
});

test(`a change needs no connection but its transaction's, which may be the pool's last`, async () => {
  const place = freshPlace();
  const settings = { perLane: { ordered: true } };
  const outside = (await openClient(place)).queue('jobs', settings);
  const [dead] = await outside.addMany(many(2, () => ({ bundle: 'b', maxAttempts: 1 })));
  const worker = await outside.work(() => Promise.reject(new Error('Down')));
  await outside.wait(dead.id);
  await worker.stop();
  const [first, second] = await outside.addMany(many(2, (n) => ({ unique: `u${n}`, delay: '1h' })));
  await outside.add({}, { after: [first.id] });

  const pool = openPool(place.url, { max: 1 });
  const queue = (await openClient(place, { postgres: { pool } })).queue('jobs', settings);
  const tx = await pool.connect();
  try {
    await tx.query('BEGIN');
    const moved = [
      await queue.add(2, { tx, unique: 'u1', ifExists: 'replace', after: [first.id] }),
      await queue.update(first.id, { priority: 1 }, { tx }),
      await queue.cancel(first.id, { tx }),
      await queue.add(3, { tx, after: [first.id] }),
      await queue.redrive(dead.id, { tx }),
      await queue.remove(second.id, { tx }),
    ];
    expect(moved).toMatchObject([
      { replaced: true },
      { count: 1 },
      { count: 1 },
      { added: true },
      { count: 2 },
      { count: 1 },
    ]);
  } finally {
    await tx.query('ROLLBACK');
    tx.release();
  }
});
