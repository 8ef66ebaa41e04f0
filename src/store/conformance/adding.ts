import { expect, test } from 'vitest';
import { drive, failure, HOUR, QUEUE, times } from './fixture.ts';

export function adding(fresh) {
  test('gives back every field as it was stored', async () => {
    const { store, draft, get } = await fresh();
    const job = draft({
      tenant: 'Ünï.co de',
      key: 'a.b*>\n"\\\'{x}%_😀',
      group: 'g\t1',
      priority: -7,
      idempotencyKey: 'é'.repeat(512),
      unique: 'u|1',
      bundle: 'b:1',
      bundleId: draft().id,
      data: '{"big":12345678901234567890, "spaced" : 1.0,"text":"\\u0000\\ud800 😀"}',
      history: '{"attempts":1,"x":"\\u0000"}',
      state: 'dead',
      cause: 'exhausted',
      sent: 'maybe',
      ...failure('E\n1', 1_700_000_000_123),
    });
    expect(await store.add(QUEUE, [job])).toEqual([job.id]);
    expect(await get(job.id)).toEqual({ ...job, version: expect.any(Number), lease: undefined });
  });

  test('holds a job of the largest size through a claim', async () => {
    const { add, claim, write, get } = await fresh();
    const data = JSON.stringify('"é'.repeat(131_071));
    const history = JSON.stringify('\\'.repeat(120 * 1024));
    const [id] = await add({ data }, { data }, { data });
    const [job] = await claim(1);
    expect(await write(job, { state: 'succeeded', history })).toBeTypeOf('number');
    expect(await get(id)).toMatchObject({ data, history });
  });

  test('answers a repeated add as it did the first, and stores nothing twice', async () => {
    const { store, draft, count, claim, write, get } = await fresh();
    const jobs = [...times(60).map(draft), draft({ idempotencyKey: 'i' }), draft({ unique: 'u' })];
    const ids = await store.add(QUEUE, jobs);
    for (const job of await claim()) await write(job, 'succeeded');
    expect(await store.add(QUEUE, jobs)).toEqual(ids);
    expect(await count()).toMatchObject({ ready: 0, succeeded: 62 });
    expect((await get(ids[0])).state).toBe('succeeded');
  });

  test('an idempotency key names one job for each tenant, for as long as the job is kept', async () => {
    const { add, move, count } = await fresh();
    const [first, same, other] = await add(
      { idempotencyKey: 'k' },
      { idempotencyKey: 'k' },
      { idempotencyKey: 'k', tenant: 't' },
    );
    expect(same).toBe(first);
    expect(other).not.toBe(first);
    await move(first, 'cancelled');
    expect(await add({ idempotencyKey: 'k' })).toEqual([first]);
    await move(first, null);
    expect(await add({ idempotencyKey: 'k' })).not.toEqual([first]);
    expect((await count()).ready).toBe(2);
  });

  test('a repeated add of a job with an idempotency key finds it after its state has changed', async () => {
    const { store, draft, claim, get } = await fresh();
    const job = draft({ idempotencyKey: 'k' });
    await store.add(QUEUE, [job]);
    const [running] = await claim();
    expect(await store.add(QUEUE, [job])).toEqual([job.id]);
    expect(await get(job.id)).toEqual(running);
  });

  test.each(['succeeded', 'dead', 'parked', 'suppressed', 'cancelled', null])(
    'a unique name is free once its job is %s',
    async (next) => {
      const { store, add, claim, write } = await fresh();
      const [first] = await add({ unique: 'u' });
      const [job] = await claim();
      expect(await add({ unique: 'u' })).toEqual([first]);
      expect(await store.holder(QUEUE, { tenant: '', unique: 'u' })).toBe(first);
      expect(await store.holder(QUEUE, { tenant: 't', unique: 'u' })).toBeUndefined();
      await write(job, next);
      expect(await store.holder(QUEUE, { tenant: '', unique: 'u' })).toBeUndefined();
      expect(await add({ unique: 'u' })).not.toEqual([first]);
    },
  );

  test('a job that loses on its unique name does not use up its idempotency key', async () => {
    const { add, move } = await fresh();
    const [holder] = await add({ unique: 'u' });
    expect(await add({ unique: 'u', idempotencyKey: 'k' })).toEqual([holder]);
    await move(holder, 'cancelled');
    const [later] = await add({ unique: 'u', idempotencyKey: 'k' });
    expect(later).not.toBe(holder);
    expect(await add({ idempotencyKey: 'k' })).toEqual([later]);
  });

  test('a job added as finished holds no unique name', async () => {
    const { add } = await fresh();
    const ids = await add(
      { unique: 'u' },
      { unique: 'u', state: 'dead' },
      { unique: 'v', state: 'dead' },
      { unique: 'v' },
    );
    expect(new Set(ids).size).toBe(4);
  });

  test.each(['idempotencyKey', 'unique'])('clients that race on one %s agree on one job', async (field) => {
    const { open, count } = await fresh();
    const clients = await Promise.all(times(3).map(async () => drive(await open())));
    const answers = await Promise.all(clients.map(({ add }) => add(...times(20, (n) => ({ [field]: `name ${n}` })))));
    expect(answers[1]).toEqual(answers[0]);
    expect(answers[2]).toEqual(answers[0]);
    expect((await count()).ready).toBe(20);
  });

  test('names that differ only by case, dots or accents stay apart', async () => {
    const { store, open } = await fresh();
    const names = ['mail', 'Mail', 'ma.il', 'ma_il', 'maïl', '*', '{mail}:x'];
    for (const name of names) {
      await drive(store, name).add({ data: JSON.stringify(name) });
      await drive(store).add({ key: name, idempotencyKey: name, unique: name, delay: HOUR });
    }
    for (const name of names)
      expect((await drive(store, name).claim()).map(({ data }) => JSON.parse(data))).toEqual([name]);
    expect(await drive(store).lanes()).toHaveLength(names.length);
    expect((await store.queues()).sort()).toEqual([...names, QUEUE].sort());

    const elsewhere = await open('.É');
    expect(await elsewhere.queues()).toEqual([]);
    expect((await drive(elsewhere).count()).scheduled).toBe(0);
  });

  test('tells a watcher on another connection of an add', async () => {
    const { open, add } = await fresh();
    let hints = 0;
    const stop = (await open()).watch(QUEUE, () => hints++);
    // Watching may take a moment to begin, so the add is repeated.
    await expect.poll(() => add({}).then(() => hints)).toBeGreaterThan(0);
    stop();
  });

  test('keeps time with the real clock', async () => {
    const { store } = await fresh();
    expect(Math.abs(store.now() - Date.now())).toBeLessThan(5000);
    expect(Number.isInteger(store.now())).toBe(true);
  });
}
