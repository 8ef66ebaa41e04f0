import { expect, test } from 'vitest';
import { contextOf } from '../../src/client/internals.ts';
import { freshPlace, openClient, openQueue, recordingLogger } from '../support/clients.ts';

test('each tick gets one job, however many clients register and run the schedule', async () => {
  const place = freshPlace();
  const queues = await Promise.all([1, 2, 3].map(() => openQueue({ keep: { succeeded: 0 } }, place)));
  const ticks = [];
  await Promise.all(queues.map((queue) => queue.work(({ runAt, data }) => void ticks.push([runAt.getTime(), data]))));
  await Promise.all(queues.map((queue) => queue.schedule('often', { every: 100, data: 'tick', missed: 'all' })));
  await expect.poll(() => ticks.length).toBeGreaterThanOrEqual(12);
  expect([await queues[0].unschedule('often'), await queues[1].unschedule('often')]).toEqual([true, false]);
  const earliest = ticks.sort().slice(0, 8);
  expect(earliest).toEqual(earliest.map((_, n) => [earliest[0][0] + n * 100, 'tick']));
});

test('registering again keeps the next tick, unless the timing changes', async () => {
  const queue = await openQueue();
  const first = await queue.schedule('report', { every: '1h', data: 1 });
  expect(await queue.schedule('report', { every: '1h', data: 2 })).toMatchObject({ nextAt: first.nextAt, data: 2 });
  await queue.schedule('report', { cron: '0 0 1 1 *', tenant: 't' });
  expect((await queue.schedule('report', { every: '2h' })).nextAt > first.nextAt).toBe(true);
  expect(await queue.schedules({ tenant: 't' })).toMatchObject([
    { name: 'report', cron: '0 0 1 1 *', timeZone: 'UTC', missed: 'latest' },
  ]);
  expect(await queue.schedules()).toHaveLength(2);
});

test('a bad stored schedule stops no other, and registering it again mends it', async () => {
  const logger = recordingLogger();
  const client = await openClient(freshPlace(), { logger });
  const queue = client.queue('jobs');
  const badZone = {
    name: 'b',
    timing: { cron: '* * * * *', timeZone: 'Mars/Olympus', missed: 'latest' },
    nextAt: 1,
    data: '1',
    job: {},
  };
  await contextOf(client).store.putRecords([
    { key: 'schedules.jobs.=.a', value: '{"name":' },
    { key: 'schedules.jobs.=.b', value: JSON.stringify(badZone) },
  ]);
  await queue.schedule('c', { every: 50 });
  let runs = 0;
  await queue.work(() => void runs++);
  await expect.poll(() => runs).toBeGreaterThan(2);
  const broken = async () => (await queue.schedules()).flatMap(({ name, error }) => (error ? name : []));
  expect(await broken()).toEqual(['a', 'b']);
  expect(logger.entries.filter(({ level }) => level === 'error').length).toBeGreaterThanOrEqual(2);
  for (const name of 'ab') await queue.schedule(name, { every: '1h' });
  expect(await broken()).toEqual([]);
});

test('a tick whose winner died before adding its job is added by another worker', async () => {
  const client = await openClient();
  const queue = client.queue('jobs');
  const id = '0'.repeat(22);
  const owed = { at: 1, jobs: [{ id, tick: 1000 }] };
  const left = {
    name: 'a',
    timing: { every: 3_600_000, missed: 'latest' },
    nextAt: Date.now() + 3_600_000,
    data: '7',
    job: {},
    owed,
  };
  await contextOf(client).store.putRecords([{ key: 'schedules.jobs.=.a', value: JSON.stringify(left) }]);
  await (await queue.work(({ data }) => data)).idle();
  expect((await queue.list()).jobs).toMatchObject([{ id, result: 7, runAt: new Date(1000) }]);
});
