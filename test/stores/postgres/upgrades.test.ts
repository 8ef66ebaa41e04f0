import { readFileSync } from 'node:fs';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../../src/index.ts';
import { drive, times } from '../../../src/store/conformance/fixture.ts';
import { FORMAT } from '../../../src/store/format.ts';
import { CODE, MARKS, nameCode, SOURCE } from '../../../src/store/postgres/code.ts';
import { migrationSql, STEPS, script } from '../../../src/store/postgres/migrations.ts';
import { openClient } from '../../support/clients.ts';
import { buildRelease, importRelease } from '../../support/released.ts';
import { begin, changeUrl, freshDatabase, freshName, openBareStore, openOldStore } from './databases.ts';
import { sql, startServer } from './server.ts';

beforeAll(() => void buildRelease(), 180_000);

const emptyPlace = async () => ({ url: await freshDatabase(), namespace: 'n' });
const oldSql = async () => (await importRelease('store/postgres/adapters.js')).migrationSql();
const withStep = (step) => script('verdictq', [...STEPS, step], CODE);
const edited = (n) => nameCode(SOURCE.replace('"paused": true', `"paused": true, "edit": ${n}`));
const format = async ({ url }) => (await sql(url, 'SELECT version, usable_from FROM verdictq.format'))[0];

async function routines({ url }, { id }) {
  return (await sql(url, 'SELECT proname FROM pg_proc WHERE proname ~ $1', [id])).length;
}

async function waitingFor({ url }, event) {
  const waits = 'SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = $1';
  return (await sql(url, waits, [event])).map(({ pid }) => pid);
}

/** The place as seen by a role that has the manual's grants on what the schema holds now. */
async function asUser(place) {
  const role = freshName();
  const grants = readFileSync('docs/postgres.md', 'utf8').match(/^GRANT .*$/gm);
  await sql(place.url, `CREATE ROLE ${role} LOGIN; ${grants.join('').replaceAll('app_role', role)}`);
  return { ...place, role, url: changeUrl(place.url, { username: role }) };
}

test('the first step is byte for byte what the old release installs', async () => {
  const firstStep = (text) => text.split('$step$')[1];
  expect(firstStep(migrationSql())).toBe(firstStep(await oldSql()));
  expect(STEPS).toHaveLength(FORMAT);
});

test(`this release's code uses nothing of format 1's but what belongs to the tables`, () => {
  const text = CODE.text.replace(/--.*/g, '');
  const old = [...STEPS[0].matchAll(/^CREATE (FUNCTION|PROCEDURE|TYPE) (\w+)/gm)];
  const used = old.filter(([, kind, name]) => RegExp(kind === 'TYPE' ? `::${name}\\b` : `\\b${name}\\(`).test(text));
  expect(used.map(([, , name]) => name)).toEqual(['never', 'scoped', 'rank_of', 'place_of', 'shift']);
});

test('an edited function reaches a database that exists, beside its neighbour', async () => {
  const place = await emptyPlace();
  const neighbour = nameCode(SOURCE.replace('reply := list_queues(namespace_name)', `reply := '["before the edit"]'`));
  await sql(place.url, script('verdictq', STEPS, neighbour));
  await expect(connect(place.url, { migrate: false })).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringMatching(/lacks the functions.*verdictq migrate/),
  });

  expect(await (await openBareStore(place)).queues()).toEqual([]);
  const [{ reply }] = await sql(place.url, `CALL verdictq.run_${neighbour.id}('queues', 0, 'n', '', '{}', '', NULL)`);
  expect(reply).toContain('before the edit');
});

test('code is dropped once nobody has been connected with it for 30 days', async () => {
  const place = await emptyPlace();
  const age = (days) =>
    sql(place.url, 'UPDATE verdictq.records SET value = value::int - $1 WHERE namespace = $2', [days, MARKS]);
  const install = (code) => sql(place.url, script('verdictq', STEPS, code));
  await install(edited(1));
  await install(CODE);
  await age(20);
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => vi.useRealTimers());
  const store = await openBareStore(await asUser(place));
  await age(20);
  await install(edited(2));
  expect(await routines(place, edited(1))).toBe(0);
  expect(await sql(place.url, 'SELECT FROM pg_type WHERE typname ~ $1', [edited(1).id])).toEqual([]);

  // A client that stays connected, and makes no call, still renews its mark.
  const mark = async () => (await sql(place.url, 'SELECT value FROM verdictq.records WHERE key = $1', [CODE.id]))[0];
  const before = await mark();
  vi.advanceTimersByTime(86_400_000);
  vi.useRealTimers();
  await expect.poll(mark).not.toEqual(before);
  await age(20);
  await install(edited(3));
  expect(await routines(place, edited(2))).toBe(await routines(place, CODE));
  expect(await store.queues()).toEqual([]);
  expect(await (await openOldStore(place)).queues()).toEqual([]);
});

test('an upgrade that is killed in a step keeps the steps before it, and resumes', async () => {
  const place = await emptyPlace();
  await drive(await openOldStore(place)).add({});
  const blocker = await begin(place.url);
  await blocker.query('LOCK verdictq.failures IN ACCESS SHARE MODE');
  const upgrade = withStep('CREATE TABLE half (n int); ALTER TABLE failures ADD half int;');
  const killed = sql(place.url, upgrade).catch((error) => error);
  const kill = async () =>
    sql(place.url, 'SELECT pg_terminate_backend(unnest($1::int[]))', [await waitingFor(place, 'PgSleep')]);
  await expect.poll(kill).toHaveLength(1);
  expect(await killed).toBeInstanceOf(Error);
  expect([await format(place), await routines(place, CODE)]).toEqual([{ version: 2, usable_from: 1 }, 0]);

  await blocker.query('COMMIT');
  await Promise.all(times(3, () => sql(place.url, upgrade)));
  expect(await format(place)).toEqual({ version: 3, usable_from: 1 });
  expect(await drive(await openBareStore(place)).claim()).toHaveLength(1);
});

test(`a step may add columns, indexes and tables beside the old release, and gives way to a long transaction`, async () => {
  const place = await emptyPlace();
  await sql(place.url, await oldSql());
  const user = await asUser(place);
  const old = drive(await openOldStore(user));
  async function useEverything({ store, add, claim, write, count, lanes, listIds, survey }, unique = 'u') {
    const ids = await add({}, { tenant: 't', key: 'k', unique, group: 'g' }, ...times(2, { bundle: 'b' }));
    const jobs = await claim();
    await store.extend('jobs', [{ id: jobs[0].id, token: jobs[0].lease.token }], 60_000);
    expect([await listIds({ states: ['running'] }), (await lanes()).length]).toEqual([ids, 2]);
    for (const job of jobs) await write(job, { state: 'dead', fingerprint: 'f', kind: 'failing', failedAt: 1 });
    expect([(await survey()).failures[0].count, await store.overdue('jobs', 9)]).toEqual([4, []]);
    await store.prune('jobs', 'dead', store.now() + 1000, 10);
    expect([(await count()).dead, await store.putRecords([{ key: 'a', value: '1' }])]).toEqual([0, [true]]);
  }
  await useEverything(old);

  const tx = await begin(user.url);
  await old.store.add('other', [old.draft()], tx);
  const tables = ['jobs', 'lanes', 'tenants', 'claims', 'arrivals', 'failures', 'records'];
  const step = `${tables.map((table) => `ALTER TABLE ${table} ADD owed bool NOT NULL DEFAULT false;`).join('')}
    CREATE INDEX jobs_marked ON jobs (queue) WHERE owed; CREATE TABLE edges (id serial);`;
  const upgrading = sql(place.url, withStep(step));
  await expect.poll(() => waitingFor(place, 'PgSleep')).toHaveLength(1);
  // The old store takes a wait of 50 ms for a held name, which its client, unlike this test, would try again.
  for (let round = 0; round < 5; round++) await useEverything(old, '');
  expect((await format(place)).version).toBe(1);
  await tx.query('COMMIT');
  await upgrading;

  await useEverything(old);
  await useEverything(drive(await openOldStore(user)));
  await useEverything(drive(await openBareStore(user)));
  expect(await sql(user.url, 'INSERT INTO verdictq.edges DEFAULT VALUES RETURNING id')).toEqual([{ id: 1 }]);
});

test('an upgrade gets its locks though the old release never pauses', async () => {
  const place = await emptyPlace();
  const fleet = await Promise.all(times(6, async () => drive(await openOldStore(place))));
  // An index takes its time, as on a large store, so that calls arrive meanwhile.
  await sql(
    place.url,
    `CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.1); END $$;
    CREATE EVENT TRIGGER dawdle ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION dawdle()`,
  );
  let upgraded = false;
  const working = fleet.map(async ({ add, claim, count }, at) => {
    while (!upgraded) await [() => claim(1), count, () => add({})][at % 3]();
  });
  await Promise.all([...working, sql(place.url, migrationSql()).finally(() => (upgraded = true))]);
  expect(await format(place)).toEqual({ version: 2, usable_from: 1 });
});

test('an upgrade does not wait for autovacuum to finish', async () => {
  const server = await startServer({ settings: { autovacuum_naptime: 1 } });
  onTestFinished(server.stop);
  const place = { url: server.url, namespace: 'n' };
  await sql(place.url, await oldSql());
  const old = drive(await openOldStore(place));
  for (let batch = 0; batch < 20; batch++) await old.add(...times(1000, {}));
  const slowly = 'autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1';
  await sql(place.url, `ALTER TABLE verdictq.jobs SET (${slowly})`);
  await sql(place.url, 'UPDATE verdictq.jobs SET data = data');
  const vacuums = `SELECT FROM pg_stat_progress_vacuum WHERE relid = 'verdictq.jobs'::regclass`;
  await expect.poll(() => sql(place.url, vacuums)).toHaveLength(1);
  await sql(place.url, migrationSql());
  expect(await format(place)).toEqual({ version: 2, usable_from: 1 });
});

test('grants from before the upgrade suffice, also to shut out the old release, and where functions are not public', async () => {
  const place = await emptyPlace();
  await sql(place.url, 'ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON ROUTINES FROM PUBLIC');
  await sql(place.url, await oldSql());
  const user = await asUser(place);
  await sql(place.url, `GRANT EXECUTE ON ALL ROUTINES IN SCHEMA verdictq TO ${user.role}`);
  const old = drive(await openOldStore(user));
  await expect(connect(user.url)).rejects.toThrow('verdictq migrate');
  await sql(place.url, migrationSql());

  const tx = await begin(user.url);
  await old.store.add('jobs', [old.draft()], tx);
  await old.add({});
  const { store, claim } = drive(await openBareStore(user));
  await store.requireFormat(2);
  const refusal = {
    retryable: false,
    message:
      'PostgreSQL refused: This store is too new: it needs a release of verdictq that knows format 2, and this release knows format 1. Upgrade verdictq.',
  };
  await expect(old.claim()).rejects.toMatchObject(refusal);
  await expect(old.store.add('jobs', [old.draft()], tx)).rejects.toMatchObject(refusal);
  expect(await claim()).toHaveLength(1);
});

test('a role that owns only the schema can upgrade it', async () => {
  const place = await emptyPlace();
  const role = freshName();
  await sql(place.url, `CREATE ROLE ${role} LOGIN; CREATE SCHEMA verdictq AUTHORIZATION ${role}`);
  const owner = { ...place, url: changeUrl(place.url, { username: role }) };
  await drive(await openOldStore(owner)).add({});
  expect((await (await openClient(owner)).queue('jobs').counts()).ready).toBe(1);
});

test.each(['before', 'after'])('requireFormat waits for an old claim that began %s the upgrade', async (when) => {
  const place = await emptyPlace();
  const old = drive(await openOldStore(place));
  await old.add({});
  await old.count();
  if (when === 'after') await sql(place.url, migrationSql());
  const blocker = await begin(place.url);
  await blocker.query('SELECT pg_advisory_xact_lock(id) FROM verdictq.queues');
  const claiming = old.claim();
  await expect.poll(() => waitingFor(place, 'advisory')).toHaveLength(1);

  const { store, count } = drive(await openBareStore(place));
  const requiring = store.requireFormat(2);
  await expect.poll(() => waitingFor(place, 'advisory')).toHaveLength(2);
  expect((await format(place)).usable_from).toBe(1);
  await blocker.query('COMMIT');
  await requiring;
  expect([(await count()).running, (await claiming).length]).toEqual([1, 1]);
  await expect(old.claim()).rejects.toThrow('too new');
});

test(`an add of a name waits for a step's lock, and does not take it for a held name`, async () => {
  const place = await emptyPlace();
  const { add } = drive(await openBareStore(place));
  const step = await begin(place.url);
  await step.query('LOCK verdictq.jobs');
  const adding = add({ unique: 'u' }).catch((error) => error);
  await expect.poll(() => waitingFor(place, 'relation')).toHaveLength(1);
  await step.query('SELECT pg_sleep(0.2); COMMIT');
  expect(await adding).toEqual([expect.any(String)]);
});
