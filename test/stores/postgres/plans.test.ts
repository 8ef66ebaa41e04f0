import { beforeAll, expect, test } from 'vitest';
import { drive, failure, HOUR, QUEUE, times } from '../../../src/store/conformance/fixture.ts';
import { begin, freshName, openBareStore } from './databases.ts';
import { startServer } from './server.ts';

// On a shared server, the DDL and open transactions of other tests would add pages of their own.
let server;
beforeAll(async () => {
  server = await startServer({ settings: { autovacuum: 'off' } });
  return () => server.stop();
});

/** A pool of one that first tries each call, counts the pages that it touches, and undoes it. */
async function meteredPool(url) {
  const client = await begin(url);
  await client.query('COMMIT');
  const meter = { on: false, pages: 0, client };
  async function query(text, values) {
    if (meter.on) {
      const call = text.replace(/^CALL (.*)\.run\((.*), NULL\)$/, 'SELECT $1.perform($2)');
      await client.query('BEGIN');
      const { rows } = await client.query(`EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ${call}`, values);
      await client.query('ROLLBACK');
      const [{ Plan }] = rows[0]['QUERY PLAN'];
      meter.pages += Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'];
    }
    return client.query(text, values);
  }
  return { meter, pool: { connect: async () => ({ query, release() {}, on() {}, off() {} }) } };
}

/** The pages that each kind of call touches. */
async function costs({ store, add, claim, change, count, survey, lanes, listIds, draft }, meter, round) {
  const found = {};
  const measure = async (name, call) => {
    await count();
    Object.assign(meter, { on: true, pages: 0 });
    const result = await call();
    meter.on = false;
    found[name] = meter.pages;
    return result;
  };
  const named = { tenant: 'x', key: 'x', group: round, idempotencyKey: round, unique: round, bundle: round };
  await measure('add', () =>
    add(...times(10, { priority: 1 }), named, named, { ...named, idempotencyKey: '', unique: '' }),
  );
  await store.add(QUEUE, [draft({ state: 'scheduled', priority: 1, expiresAt: 1 })]);
  const jobs = await measure('claim', () => claim(13, { token: round }));
  await measure('repeat', () => claim(13, { token: round, repeat: true }));
  await measure('extend', () => store.extend(QUEUE, [{ id: jobs[0].id, token: round }], HOUR));
  await measure('overdue', () => store.overdue(QUEUE, 10));
  await measure('holder', () => store.holder(QUEUE, { tenant: 'x', unique: round }));
  await measure('list running', () => listIds({ states: ['running'] }));
  const running = await measure('get', () =>
    store.get(
      QUEUE,
      jobs.map(({ id }) => id),
    ),
  );
  const ending = (job) => (job.tenant ? { state: 'dead', ...failure('E', 1) } : { state: 'succeeded', tried: true });
  await measure('write', () =>
    store.write(
      QUEUE,
      running.map((job) => change(job, ending(job))),
    ),
  );
  await measure('count', () => count({ tenant: 'x' }));
  await measure('count group', () => count({ group: round }));
  await measure('survey', () => survey());
  await measure('survey tenant', () => survey({ tenant: 'x' }));
  await measure('lanes', () => lanes());
  for (const filter of [{}, { tenant: 'x' }, { key: 'x' }, { group: round }, { fingerprint: 'failing:E' }]) {
    await measure(`list ${Object.keys(filter)}`, () => listIds(filter, { limit: 5, reverse: true }));
  }
  await measure('list after', () => listIds({}, { limit: 5, after: jobs[0].id }));
  await measure('prune', () => store.prune(QUEUE, 'succeeded', store.now(), 10));
  return found;
}

test.each([
  ['no statistics', ''],
  ['statistics that say the tables are empty', 'VACUUM ANALYZE'],
])('with %s, no call touches more pages for 20,000 more jobs', async (_, command) => {
  const place = { url: server.url, namespace: 'n' };
  const schema = freshName();
  const { meter, pool } = await meteredPool(place.url);
  const driver = drive(await openBareStore(place, { pool, schema }));
  await meter.client.query(command);
  await driver.store.setLane(QUEUE, { tenant: 't', key: 'closed' }, { paused: true });
  await costs(driver, meter, 'planning');
  const small = await costs(driver, meter, 'small');

  const kinds = [
    {},
    { delay: HOUR },
    { state: 'succeeded' },
    { state: 'dead', ...failure('F', 2) },
    { tenant: 't', key: 'closed' },
  ];
  for (const kind of kinds) await driver.add(...times(4000, kind));
  const large = await costs(driver, meter, 'large');
  await meter.client.query('DISCARD PLANS');
  await costs(driver, meter, 'planning again');
  const replanned = await costs(driver, meter, 'replanned');
  // The indexes are a level deeper. A scan of one kind of job would add over 200 pages, and one for each row far more.
  for (const [call, pages] of Object.entries(small)) {
    expect.soft(Math.max(large[call], replanned[call]), call).toBeLessThanOrEqual(2 * pages + 40);
  }
});
