import { expect, test } from 'vitest';
import { NEVER } from '../../model/gate.ts';
import { drive, HOUR, idsOf, QUEUE, times } from './fixture.ts';

export function claiming(fresh) {
  test('leases no more than it is asked for, and answers with the jobs as stored', async () => {
    const { add, claim, get, count, report } = await fresh();
    const ids = await add(...times(5));
    expect((await report({ limit: 0 })).jobs).toEqual([]);
    const jobs = await claim(3, { token: 'token', worker: 'host:1', lease: 60_000 });
    expect(idsOf(jobs)).toEqual(ids.slice(0, 3));
    const [job] = jobs;
    expect(job.state).toBe('running');
    expect(job.lease).toEqual({
      token: 'token',
      worker: 'host:1',
      startedAt: job.changedAt,
      until: job.changedAt + 60_000,
    });
    expect(await get(job.id)).toEqual(job);
    expect(await count()).toMatchObject({ ready: 2, running: 3 });
  });

  test('an unknown queue is an empty one', async () => {
    const { store, report, count, lanes, listIds, survey, get, draft } = await fresh();
    expect(await get(draft().id)).toBeUndefined();
    expect(Object.values(await count())).toEqual(times(8, 0));
    expect([await lanes(), await listIds({}), await store.overdue(QUEUE, 10), await store.queues()]).toEqual([
      [],
      [],
      [],
      [],
    ]);
    expect(await survey()).toEqual({ oldestReadyAt: undefined, failures: [] });
    expect(await report()).toEqual({
      written: [],
      jobs: [],
      repeated: false,
      nextAt: NEVER,
      overdueAt: NEVER,
      more: false,
      soloWaiting: false,
      controlVersion: 0,
    });
  });

  test('gives out higher priority first, and then in the order added', async () => {
    const { add, drain } = await fresh();
    const ids = await add(...[0, -100, 100, 0, 5, 100].map((priority) => ({ priority })));
    expect((await drain()).map(({ id }) => ids.indexOf(id))).toEqual([2, 5, 4, 0, 3, 1]);
  });

  test('one claim, and its repeat, answer with the jobs of a lane in their order in line', async () => {
    const { add, claim } = await fresh();
    const ids = await add(...[0, -100, 100, 0, 5, 100].map((priority) => ({ priority })));
    for (const repeat of [false, true]) {
      const jobs = await claim(6, { token: 'lost', repeat });
      expect(jobs.map(({ id }) => ids.indexOf(id))).toEqual([2, 5, 4, 0, 3, 1]);
    }
  });

  test('gives no job to two clients', async () => {
    const { open, add } = await fresh();
    const ids = await add(...times(300, (n) => ({ key: `k${n % 7}` })));
    const claims = times(3).map(async () => {
      const { claim } = drive(await open());
      const got = [];
      for (let jobs = await claim(9); jobs.length > 0; jobs = await claim(9)) got.push(...jobs);
      return got;
    });
    expect(idsOf((await Promise.all(claims)).flat())).toEqual(ids);
  });

  test('holds back a scheduled job until it is due, and says when that is', async () => {
    const { add, report, get, pass, claimIds } = await fresh();
    const [far] = await add({ delay: HOUR });
    const { jobs, nextAt } = await report();
    expect(jobs).toEqual([]);
    expect(nextAt).toBeLessThanOrEqual((await get(far)).runAt);
    const [near] = await add({ delay: 30 });
    await pass((await get(near)).runAt);
    expect(await claimIds()).toEqual([near]);
  });

  test('a repeated claim gets the same jobs and no more', async () => {
    const { add, claim, count, write } = await fresh();
    await add(...times(6));
    const first = await claim(3, { token: 'lost' });
    const again = await claim(3, { token: 'lost', repeat: true });
    expect(idsOf(again)).toEqual(idsOf(first));
    expect(await count()).toMatchObject({ running: 3, ready: 3 });
    expect(await write(again[0], 'succeeded')).toBeTypeOf('number');
    expect(await claim(2, { token: 'never arrived', repeat: true })).toHaveLength(2);
  });

  test('says whether the jobs were under its token already', async () => {
    const { add, report } = await fresh();
    await add(...times(3));
    const repeated = async (token, repeat) => (await report({ limit: 1, token, repeat })).repeated;
    expect([await repeated('a', false), await repeated('a', true), await repeated('b', true)]).toEqual([
      false,
      true,
      false,
    ]);
  });

  test('a repeated claim with no slots leases again what is left under its token, and nothing else', async () => {
    const { add, claim, write, pass, count, store } = await fresh();
    await add(...times(4));
    const [done, ...left] = await claim(3, { token: 'lapsed', lease: 20 });
    await pass(done.lease.until);
    await write(done, 'succeeded');
    expect(idsOf(await claim(0, { token: 'lapsed', repeat: true }))).toEqual(idsOf(left));
    expect(await claim(0, { token: 'unknown', repeat: true })).toEqual([]);
    expect(await store.overdue(QUEUE, 10)).toEqual([]);
    expect(await count()).toMatchObject({ ready: 1, running: 2 });
  });

  test('a repeated claim whose lease ran out meanwhile cannot then be swept', async () => {
    const { store, add, claim, pass, write } = await fresh();
    await add({});
    const [first] = await claim(1, { token: 'lost', lease: 20 });
    await pass(first.lease.until);
    const [overdue] = await store.overdue(QUEUE, 10);
    const [again] = await claim(1, { token: 'lost', repeat: true });
    expect(await write(overdue, 'ready')).toBe('stale');
    expect(await write(again, 'succeeded')).toBeTypeOf('number');
  });

  test('writes its changes before it claims', async () => {
    const { add, claim, control, report, change } = await fresh();
    await control({ limits: { maxRunning: 1 } });
    const [, second] = await add({}, {});
    const [job] = await claim();
    const { written, jobs } = await report({ changes: [change(job, 'succeeded')] });
    expect(written).toEqual([expect.any(Number)]);
    expect(idsOf(jobs)).toEqual([second]);
  });

  test('renews a lease only for its holder, and never one that has run out', async () => {
    const { store, add, claim, pass, get, write } = await fresh();
    await add({}, {});
    const [kept] = await claim(1, { token: 'a', lease: 60_000 });
    const [lapsed] = await claim(1, { token: 'b', lease: 20 });
    await pass(lapsed.lease.until);
    const leases = [
      { id: kept.id, token: 'a' },
      { id: lapsed.id, token: 'b' },
    ];
    expect(await store.extend(QUEUE, [{ id: kept.id, token: 'b' }], HOUR)).toEqual([undefined]);
    expect(await store.extend(QUEUE, leases, HOUR)).toEqual([kept.version, undefined]);
    expect((await get(kept.id)).lease.until).toBeGreaterThan(kept.lease.until);
    expect(idsOf(await store.overdue(QUEUE, 10))).toEqual([lapsed.id]);
    expect(await write(kept, 'succeeded')).toBeTypeOf('number');
    expect(await store.extend(QUEUE, leases.slice(0, 1), HOUR)).toEqual([undefined]);
  });

  test('a renewal tells of a change made by someone else', async () => {
    const { store, add, claim, write, get } = await fresh();
    await add({});
    const [job] = await claim();
    const version = await write(job, { history: '"asked"', changedAt: job.changedAt });
    expect(await store.extend(QUEUE, [{ id: job.id, token: job.lease.token }], HOUR)).toEqual([version]);
    expect(await get(job.id)).toMatchObject({
      state: 'running',
      history: '"asked"',
      version,
      lease: { token: job.lease.token },
    });
  });

  test('finds lapsed leases and expired waiting jobs, and says when to look', async () => {
    const { store, add, claim, report, pass } = await fresh();
    const soon = store.now() + 30;
    await add({ expiresAt: soon });
    const [running] = await claim();
    expect((await report({ limit: 0 })).overdueAt).toBeLessThanOrEqual(running.lease.until);
    const expired = await add({ expiresAt: soon }, { expiresAt: soon, delay: HOUR });
    await add({ expiresAt: soon + HOUR }, {});
    expect((await report({ limit: 0 })).overdueAt).toBeLessThanOrEqual(soon);
    await pass(soon);
    expect(idsOf(await store.overdue(QUEUE, 10))).toEqual(expired);
    expect(await store.overdue(QUEUE, 1)).toHaveLength(1);
  });

  test('gives out a solo job only when asked, one at a time and first', async () => {
    const { add, claim, write, report, claimIds, count } = await fresh();
    const suspects = await add({}, {});
    for (const job of await claim()) await write(job, { state: 'ready', solo: true });
    const others = await add({}, {});
    expect((await count()).ready).toBe(4);
    const plain = await report({ limit: 1 });
    expect([idsOf(plain.jobs), plain.soloWaiting]).toEqual([[others[0]], true]);
    const [first] = await claim(1, { solo: true });
    expect(first.solo).toBe(true);
    expect(await claimIds(10, { solo: true })).toEqual([suspects.find((id) => id !== first.id), others[1]]);
    expect((await report()).soloWaiting).toBe(false);
  });

  test('a solo job keeps to the gate of its lane', async () => {
    const { store, add, claim, write, claimIds } = await fresh();
    const [paused, open] = await add({ key: 'a' }, { key: 'b' });
    for (const job of await claim()) await write(job, { state: 'ready', solo: true });
    await store.setLane(QUEUE, { tenant: '', key: 'a' }, { paused: true });
    expect(await claimIds(5, { solo: true })).toEqual([open]);
    expect(await claimIds(5, { solo: true })).toEqual([]);
    await store.setLane(QUEUE, { tenant: '', key: 'a' }, { paused: false });
    expect(await claimIds(5, { solo: true })).toEqual([paused]);
  });

  test('a solo job is found behind others in a closed lane', async () => {
    const { store, add, claimIds } = await fresh();
    await store.setLane(QUEUE, { tenant: '', key: 'closed' }, { paused: true });
    for (let ahead = 1; ahead <= 16; ahead++) {
      await add({ key: 'closed', solo: true, runAt: ahead });
      const open = await add({ key: 'open', solo: true });
      expect(await claimIds(5, { solo: true })).toEqual(open);
    }
  });
}
