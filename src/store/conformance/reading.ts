import { expect, test } from 'vitest';
import { failure, HOUR, QUEUE, times } from './fixture.ts';

export function reading(fresh) {
  test('lists by every field of a filter', async () => {
    const { add, listIds } = await fresh();
    const ids = await add(
      { changedAt: 100 },
      { changedAt: 200, tenant: 't', key: 'k', group: 'g', delay: HOUR },
      { changedAt: 300, key: 'k', state: 'dead', cause: 'exhausted', sent: 'no', ...failure('E1', 300) },
      { changedAt: 400, tenant: 't', group: 'g', state: 'parked', ...failure('E2', 400, { kind: 'misconfigured' }) },
      { changedAt: 500, state: 'suppressed', code: 'E1', sent: 'yes' },
    );
    const cases = [
      [{}, [0, 1, 2, 3, 4]],
      [{ states: ['ready'] }, [0]],
      [{ states: ['parked', 'scheduled'] }, [1, 3]],
      [{ states: ['running'] }, []],
      [{ tenant: 't' }, [1, 3]],
      [{ tenant: '' }, [0, 2, 4]],
      [{ key: 'k' }, [1, 2]],
      [{ key: 'k', tenant: '' }, [2]],
      [{ key: '', tenant: 't' }, [3]],
      [{ group: 'g' }, [1, 3]],
      [{ group: 'g', states: ['parked'] }, [3]],
      [{ group: 'g', tenant: 'other' }, []],
      [{ kind: 'misconfigured' }, [3]],
      [{ cause: 'exhausted' }, [2]],
      [{ code: 'E1' }, [2, 4]],
      [{ fingerprint: 'failing:E1' }, [2]],
      [{ sent: 'no' }, [2]],
      [{ since: 200, until: 400 }, [1, 2, 3]],
      [{ tenant: undefined, key: undefined, states: undefined, since: 500 }, [4]],
    ];
    for (const [filter, expected] of cases) {
      expect(
        (await listIds(filter)).map((id) => ids.indexOf(id)),
        JSON.stringify(filter),
      ).toEqual(expected);
    }
  });

  test.each([false, true])('pages reach each job once while jobs change state (reverse: %s)', async (reverse) => {
    const { add, listIds, claim, write } = await fresh();
    const ids = await add(...times(25));
    const seen = [];
    for (
      let page = await listIds({}, { limit: 7, reverse });
      page.length > 0;
      page = await listIds({}, { limit: 7, reverse, after: page.at(-1) })
    ) {
      seen.push(...page);
      for (const job of await claim(5)) await write(job, 'succeeded');
    }
    expect(seen).toEqual(reverse ? ids.toReversed() : ids);
  });

  test('fills a page however rare or common the matches are', async () => {
    const { add, listIds } = await fresh();
    const ids = [];
    for (let round = 0; round < 3; round++) ids.push(...(await add(...times(1999), { sent: 'no' }, { state: 'dead' })));
    expect(await listIds({ sent: 'no' }, { limit: 2 })).toEqual([ids[1999], ids[4000]]);
    expect(await listIds({ states: ['dead'] }, { limit: 5, reverse: true })).toEqual([ids[6002], ids[4001], ids[2000]]);
    expect(await listIds({ states: ['ready'] }, { limit: 2, after: ids[1998] })).toEqual([ids[1999], ids[2001]]);
  });

  test('counts by state, for a queue, a tenant or a group', async () => {
    const { add, claim, count } = await fresh();
    await add({ tenant: 't', group: 'g' });
    await claim();
    await add({ group: 'g' }, { tenant: 't', delay: HOUR }, { tenant: 'u', group: 'g', state: 'dead' });
    const nonZero = async (scope) =>
      Object.fromEntries(Object.entries(await count(scope)).filter(([, jobs]) => jobs !== 0));
    expect(await nonZero()).toEqual({ running: 1, ready: 1, scheduled: 1, dead: 1 });
    expect(await nonZero({ tenant: 't' })).toEqual({ running: 1, scheduled: 1 });
    expect(await nonZero({ tenant: '' })).toEqual({ ready: 1 });
    expect(await nonZero({ group: 'g' })).toEqual({ running: 1, ready: 1, dead: 1 });
    expect(await nonZero({ group: 'g', tenant: 'u' })).toEqual({ dead: 1 });
  });

  test('every read takes a due job for ready, with no claim made', async () => {
    const { add, get, pass, count, listIds, lanes, survey } = await fresh();
    const [due] = await add({ delay: 30, tenant: 't', group: 'g' }, { delay: HOUR, tenant: 't', group: 'g' });
    const { runAt } = await get(due);
    await pass(runAt);
    for (const scope of [{}, { tenant: 't' }, { group: 'g' }])
      expect(await count(scope)).toMatchObject({ ready: 1, scheduled: 1 });
    expect(await listIds({ states: ['ready'] })).toEqual([due]);
    expect(await listIds({ states: ['scheduled'] })).not.toContain(due);
    expect(await lanes()).toMatchObject([{ ready: 1, scheduled: 1 }]);
    expect((await survey()).oldestReadyAt).toBe(runAt);
  });

  test('finds the oldest ready job behind higher priorities and other lanes', async () => {
    const { add, survey } = await fresh();
    await add(
      { runAt: 300, priority: 5 },
      { runAt: 100, priority: -5 },
      { runAt: 200, tenant: 't' },
      { runAt: 50, state: 'dead' },
    );
    expect((await survey()).oldestReadyAt).toBe(100);
    expect((await survey({ tenant: 't' })).oldestReadyAt).toBe(200);
  });

  test('groups failures by fingerprint, and follows every change to them', async () => {
    const { add, move, survey, claim } = await fresh();
    const ids = await add(
      { state: 'dead', ...failure('A', 10) },
      { state: 'parked', tenant: 't', ...failure('A', 20, { tried: false }) },
      { tenant: 't', ...failure('A', 30) },
      { state: 'dead', ...failure('B', 25) },
    );
    await claim();
    const latest = { id: ids[2], kind: 'failing', code: 'A', message: 'A at 30', failedAt: 30 };
    expect((await survey()).failures).toEqual([
      { fingerprint: 'failing:A', count: 3, neverTried: 1, firstSeen: 10, latest },
      expect.objectContaining({ fingerprint: 'failing:B', count: 1 }),
    ]);
    expect((await survey({ limit: 1 })).failures).toMatchObject([{ count: 3 }]);
    expect((await survey({ tenant: 't' })).failures).toEqual([
      { fingerprint: 'failing:A', count: 2, neverTried: 1, firstSeen: 20, latest },
    ]);
    expect((await survey({ since: 26 })).failures).toEqual([
      { fingerprint: 'failing:A', count: 1, neverTried: 0, firstSeen: 30, latest },
    ]);

    await move(ids[2], { state: 'dead', ...failure('B', 40) });
    await move(ids[0], null);
    await move(ids[1], { state: 'ready', kind: '', code: '', fingerprint: '', message: '', failedAt: 0 });
    expect((await survey()).failures).toMatchObject([
      { fingerprint: 'failing:B', count: 2, firstSeen: 25, latest: { id: ids[2] } },
    ]);
  });

  test('says how its settings stand', async () => {
    const { store } = await fresh();
    expect((await store.diagnose()).map(({ check }) => check)).toEqual(
      expect.arrayContaining(['version', 'durability']),
    );
    expect(await store.get(QUEUE, [])).toEqual([]);
  });
}
