import { expect, test } from 'vitest';
import { z } from 'zod';
import { Suppressed, Undeliverable } from '../../src/index.ts';
import { freshPlace, latch, many, openClient, openQueue, verdicts } from '../support/clients.ts';
import { startFleet } from '../support/fleet.ts';

const numbers = ({ bundle }) => bundle.jobs.map(({ data }) => data.n);

test('one call gets the newest job and all the members, and each member gets the verdict', async () => {
  const queue = await openQueue();
  const added = await queue.addMany(many(4, (n) => ({ bundle: 'doc', delay: n === 0 ? 50 : '1h' })));
  const calls = [];
  await queue.work((job) => calls.push([job.data.n, numbers(job), JSON.stringify(job).length > 0]), { concurrency: 5 });
  const jobs = await Promise.all(added.map(({ id }) => queue.wait(id)));
  expect(calls).toEqual([[3, [0, 1, 2, 3], true]]);
  expect(jobs).toMatchObject(added.map(() => ({ state: 'succeeded', attempts: 1, bundleId: jobs[0].bundleId })));
});

test('a job added while its bundle runs gets a later run', async () => {
  const queue = await openQueue();
  const [started, finish] = [latch(), latch()];
  const calls = [];
  await queue.add({ n: 0 }, { bundle: 'doc' });
  const worker = await queue.work((job) => {
    started.open(calls.push(numbers(job)));
    return finish.opened;
  });
  await started.opened;
  await queue.add({ n: 1 }, { bundle: 'doc' });
  finish.open();
  await worker.idle();
  expect(calls).toEqual([[0], [1]]);
});

test.each(['id', 'filter'])('a parked bundle that is released by %s runs again as one, under its id', async (way) => {
  const queue = await openQueue();
  const added = await queue.addMany(many(250, () => ({ bundle: 'digest' })));
  const calls = [];
  const worker = await queue.work(
    ({ bundle }) => calls.push([bundle.id, bundle.jobs.length]) === 1 && Promise.reject(new Undeliverable('Unset')),
  );
  await worker.idle();
  expect(await queue.counts()).toMatchObject({ parked: 250 });
  const target = way === 'id' ? added[7].id : { all: true };
  for (const dryRun of [true, false])
    expect(await queue.release(target, { dryRun })).toEqual({ count: 250, skipped: 0 });
  await worker.idle();
  expect(calls).toEqual([[calls[0][0], 250], calls[0]]);
});

test('a member that is left out gets its own verdict, and onError hears of the bundle once', async () => {
  const queue = await openQueue({ maxAttempts: 1 });
  const added = await queue.addMany(many(3, () => ({ bundle: 'b' })));
  const heard = [];
  const handler = ({ id, bundle }) => {
    bundle.leaveOut(id, new Suppressed('Opted out'));
    throw new Error('Down');
  };
  await (await queue.work(handler, { onError: (_, job) => heard.push(job.id) })).idle();
  expect((await queue.list()).jobs.map(({ state, attempts }) => `${state} ${attempts}`)).toEqual([
    'dead 1',
    'dead 1',
    'suppressed 0',
  ]);
  expect(heard).toEqual([added[1].id]);
});

test('the id names the members that are still in, so no job goes out under an id that went out without it', async () => {
  const queue = await openQueue({ backoff: 0 });
  await queue.addMany(many(3, () => ({ bundle: 'b' })));
  const calls = [];
  const worker = await queue.work(({ bundle }) => {
    const late = calls.length === 0 ? bundle.jobs[0] : undefined;
    const before = bundle.id;
    if (late) bundle.leaveOut(late.id, new Error('Not yet'));
    calls.push({ before, id: bundle.id, sent: bundle.jobs.filter((job) => job !== late).map(({ data }) => data.n) });
    if (calls.length < 3) throw new Error('Down');
  });
  await worker.idle();
  expect(calls.map(({ sent }) => sent.join())).toEqual(['1,2', '0,1,2', '0,1,2']);
  const [part, whole, retry] = calls;
  expect(part.id).not.toBe(whole.id);
  expect([part.before, retry.id]).toEqual([whole.id, whole.id]);
});

test('redriving a cancelled member leaves the other cancelled members as they are', async () => {
  const queue = await openQueue();
  const added = await queue.addMany(many(2, () => ({ bundle: 'b' })));
  const worker = await queue.work(() => Promise.reject(new Undeliverable('Unset')));
  await worker.idle();
  await worker.stop();
  for (const { id } of added) await queue.cancel(id);
  expect(await queue.redrive(added[1].id)).toEqual({ count: 1, skipped: 0 });
  expect((await queue.list()).jobs.map(({ state }) => state)).toEqual(['cancelled', 'ready']);
});

test('a member that fails the schema is parked alone', async () => {
  const client = await openClient();
  const added = await client
    .queue('jobs')
    .addMany([{ n: 0 }, { n: 1 }, { n: 'two' }].map((data) => ({ data, bundle: 'b' })));
  const queue = client.queue('jobs', { schema: z.object({ n: z.number() }) });
  await queue.work(numbers);
  const jobs = await Promise.all(added.map(({ id }) => queue.wait(id)));
  expect([jobs.map(verdicts), jobs[0].result]).toEqual([
    [['succeeded'], ['succeeded'], ['undeliverable']],
    [0, 1],
  ]);
});

test('under concurrent adds and a killed worker, every job is in exactly one bundle, and a retry has the same members and id', async () => {
  const place = freshPlace();
  const adders = await Promise.all([1, 2, 3].map(() => openQueue({}, place)));
  const ledger = await startFleet(2, place, {
    queueOptions: { backoff: 20 },
    workOptions: { concurrency: 4, lease: '2s' },
  });
  const adding = adders.map(async (queue, adder) => {
    const ids = [];
    for (let n = 0; n < 60; n++) {
      const data = { n, kills: adder === 0 && n === 20, fails: n % 3 === 0 ? 1 : 0 };
      ids.push((await queue.add(data, { bundle: `b${n % 2}`, delay: 25 })).id);
    }
    return ids;
  });
  const ids = (await Promise.all(adding)).flat();
  await expect.poll(async () => (await adders[0].counts()).succeeded, { timeout: 50_000 }).toBe(180);

  const starts = ledger().filter(({ event }) => event === 'start');
  const members = new Map();
  for (const { bundle } of starts) {
    expect(bundle.members).toEqual(members.get(bundle.id) ?? bundle.members);
    members.set(bundle.id, bundle.members);
  }
  expect([...members.values()].flat().sort()).toEqual(ids.toSorted());
  expect(starts.length).toBeGreaterThan(members.size);
  expect(verdicts(await adders[0].get(ids[20]))[0]).toBe('lost');
});
