import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { contextOf } from '../../src/client/internals.ts';
import { Snooze } from '../../src/index.ts';
import { connectForTest } from '../../src/testing/index.ts';
import { many, recordingLogger } from '../support/clients.ts';

async function start(now = '2026-06-01T00:00:00Z', queueOptions = {}, patience = '20s') {
  const client = await connectForTest({ now: new Date(now), patience });
  onTestFinished(() => client.close());
  return { client, clock: client.clock, queue: client.queue('jobs', queueOptions) };
}

test('a day of retries passes, each at its exact time', async () => {
  const { clock, queue } = await start(undefined, { backoff: ['1m', '1h', '10h'], jitter: 0 });
  await queue.work(() => sleep(2).then(() => Promise.reject(new Error('Down'))));
  const { id } = await queue.add({});
  await clock.advance('1d');
  const job = await queue.get(id);
  expect(job.runs.map(({ startedAt }) => startedAt.toISOString().slice(11, 19))).toEqual([
    '00:00:00',
    '00:01:00',
    '01:01:00',
    '11:01:00',
    '21:01:00',
  ]);
  expect([job.state, clock.now()]).toEqual(['scheduled', new Date('2026-06-02T00:00:00Z')]);
});

test('a hung handler times out, a sleeping one keeps its lease, and retention follows', async () => {
  const { clock, queue } = await start(undefined, { maxAttempts: 1 }, '200ms');
  await queue.work(({ data }) => (data === 'hang' ? new Promise(() => {}) : clock.sleep('10m')), { concurrency: 2 });
  await queue.addMany([{ data: 'hang' }, { data: 'sleep' }]);
  await clock.advance('9m');
  expect(await queue.counts()).toMatchObject({ running: 2 });
  await clock.advance('6m');
  expect((await queue.list()).jobs).toMatchObject([
    { error: { code: 'timeout' } },
    { state: 'succeeded', attempts: 1 },
  ]);
  await clock.advance('1d');
  expect(await queue.counts()).toMatchObject({ succeeded: 0, dead: 1 });
  await clock.advance('30d');
  expect(await queue.counts()).toMatchObject({ dead: 0 });
});

test('time waits for real I/O beside the sleep of a run that timed out, and beside two sleeps of one run', async () => {
  const { clock, queue } = await start(undefined, { timeout: '1m', backoff: '1s' });
  const runs = {
    twice: [() => Promise.all([clock.sleep('30s'), clock.sleep('30s')])],
    retried: [() => clock.sleep('1d'), () => sleep(100)],
    plain: [() => sleep(100)],
  };
  await queue.work(({ data, attempt }) => runs[data][attempt - 1](), { concurrency: 3 });
  for (const names of [['twice', 'plain'], ['retried']]) {
    await queue.addMany(names.map((data) => ({ data })));
    await clock.advance('1h');
  }
  const lengths = (job) => job.runs.map(({ startedAt, finishedAt }) => finishedAt - startedAt);
  expect((await queue.list()).jobs.map(lengths)).toEqual([[30_000], [0], [60_000, 0]]);
});

test('a delay longer than a timer can hold is kept', async () => {
  const { clock, queue } = await start();
  await queue.work(() => {});
  const { id } = await queue.add({}, { delay: '40d' });
  await clock.advance(40 * 86_400_000 - 1);
  expect((await queue.get(id)).state).toBe('scheduled');
  await clock.advance(1);
  expect((await queue.get(id)).state).toBe('succeeded');
});

test('a worker that stands aside leaves the job to another', async () => {
  const { clock, queue } = await start();
  const first = await queue.work(() => {
    first.standAside('1s');
    throw new Snooze(0);
  });
  const { id } = await queue.add({});
  await clock.advance('1.5s');
  await queue.work(() => {});
  await clock.advance(0);
  expect((await queue.get(id)).runs.map(({ verdict }) => verdict)).toEqual(['snoozed', 'snoozed', 'succeeded']);
});

test('an alert on failures clears after its window', async () => {
  const { client, clock, queue } = await start(undefined, { maxAttempts: 1 });
  await queue.work(() => Promise.reject(new Error('Bug')));
  await queue.add({});
  await clock.advance('59m');
  expect((await client.health()).alerts).toHaveLength(1);
  await clock.advance('2m');
  expect(await client.health()).toMatchObject({ alerts: [], failures: [{ count: 1 }] });
});

describe('schedules', () => {
  async function ticks(now, schedule, { downtime = 0, uptime = 0 }) {
    const { clock, queue } = await start(now);
    await queue.schedule('s', schedule);
    await clock.advance(downtime);
    const seen = [];
    await queue.work(({ runAt }) => void seen.push(runAt.toISOString().slice(5, 16)));
    await clock.advance(uptime);
    return seen;
  }

  test.each([
    ['Europe/Berlin', '2026-03-27T12:00Z', ['03-28T01:30', '03-29T01:00', '03-30T00:30']],
    ['Europe/Berlin', '2026-10-23T12:00Z', ['10-24T00:30', '10-25T00:30', '10-26T01:30']],
    ['America/New_York', '2026-03-06T12:00Z', ['03-07T07:30', '03-08T07:00', '03-09T06:30']],
    ['Australia/Sydney', '2026-04-03T00:00Z', ['04-03T15:30', '04-04T15:30', '04-05T16:30']],
  ])(
    'a daily 02:30 job runs once on the night that %s changes its clocks (from %s)',
    async (timeZone, now, expected) => {
      expect(await ticks(now, { cron: '30 2 * * *', timeZone }, { uptime: '3d' })).toEqual(expected);
    },
  );

  test.each(['00:45', '01:00', '01:15', '01:45'])(
    'a worker that starts at %s UTC, about the repeated hour, does not repeat the tick',
    async (at) => {
      const downtime = new Date(`2026-10-25T${at}Z`) - new Date('2026-10-24T12:00Z');
      const schedule = { cron: '30 2 * * *', timeZone: 'Europe/Berlin', missed: 'all' };
      expect(await ticks('2026-10-24T12:00Z', schedule, { downtime, uptime: '26h' })).toEqual([
        '10-25T00:30',
        '10-26T01:30',
      ]);
    },
  );

  test('an hourly job goes on through the repeated hour, and never runs twice at one time', async () => {
    const seen = await ticks('2026-10-24T22:30Z', { cron: '0 * * * *', timeZone: 'Europe/Berlin' }, { uptime: '5h' });
    expect(seen).toEqual([...new Set(seen)].sort());
    expect(seen).toEqual(expect.arrayContaining(['10-24T23:00', '10-25T00:00', '10-25T02:00', '10-25T03:00']));
  });

  test.each([
    ['skip', ['06-01T04:00']],
    [undefined, ['06-01T03:00', '06-01T04:00']],
    ['all', ['06-01T01:00', '06-01T02:00', '06-01T03:00', '06-01T04:00']],
  ])('missed: %s', async (missed, expected) => {
    for (const timing of [{ every: '1h' }, { cron: '0 * * * *' }]) {
      expect(await ticks(undefined, { ...timing, missed }, { downtime: '3.5h', uptime: '1h' })).toEqual(expected);
    }
  });

  test('after a year of downtime, `all` gives only the latest hundred', async () => {
    const seen = await ticks(undefined, { cron: '* * * * *', missed: 'all' }, { downtime: 365 * 86_400_000 + 1000 });
    expect([seen.length, seen.at(-1)]).toEqual([100, '06-01T00:00']);
  });
});

test('a tick is not dropped because the ticks before it took minutes, but is after a long outage', async () => {
  const logger = recordingLogger();
  const client = await connectForTest({ now: new Date('2026-06-01T00:00:30Z'), logger });
  onTestFinished(() => client.close());
  const queue = client.queue('jobs');
  await queue.pause();
  await queue.work(() => {});
  const schedules = many(12_000).map(({ data }) => ({ cron: '1,31 * * * *', missed: 'skip', tenant: `t${data.n}` }));
  await Promise.all(schedules.map((options) => queue.schedule('report', options)));

  // Each call that adds ticks takes ten seconds of the store's time.
  const { store } = contextOf(client);
  const { add, now, getRecords } = store;
  let slowed = 0;
  store.now = () => now() + slowed;
  store.add = (...given) => {
    slowed += 10_000;
    return add(...given);
  };
  await client.clock.advance('10m');
  expect([slowed > 180_000, (await queue.counts()).ready]).toEqual([true, 12_000]);

  store.getRecords = () => Promise.reject(new Error('Away'));
  await client.clock.advance('22m');
  store.getRecords = getRecords;
  await client.clock.advance('1m');
  expect((await queue.counts()).ready).toBe(12_000);
  expect(logger.entries).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringContaining('get no job') }),
  );
});

test('a month-long flow passes, with each wait, dependency and follow-up at its exact time', async () => {
  const { client, clock, queue } = await start(undefined, { followUp: { dead: 'refunds' }, maxAttempts: 1 });
  const [parts, reports, refunds] = ['parts', 'reports', 'refunds'].map((name) => client.queue(name));
  const days = [];
  const note = (what) => void days.push(`${clock.now().toISOString().slice(5, 19)} ${what}`);
  await parts.work((job) => job.sleep('make', `${job.data.n + 1}d`).then(() => job.data.n));
  await reports.work((job) => note(`report of ${job.after[0].state}`));
  await refunds.work(({ data }) => note(`refund for ${data.error.message}`));
  await queue.work(async (job) => {
    await job.sleep('trial', '14d');
    const answers = [await job.receive('early'), await job.receive('never', { timeout: '7d' })];
    const made = await job.step('split', () => {
      note(`split after ${answers}`);
      return parts.addMany(many(3));
    });
    const refs = made.map(({ id }) => ({ queue: 'parts', id }));
    const outcomes = await job.join('parts', refs);
    await job.step('joined', () => note(`joined ${outcomes.map(({ result }) => result)}`));
    throw new Error(await job.receive('verdict'));
  });
  const { id } = await queue.add({});
  await reports.add({}, { after: [{ queue: 'jobs', id }], ifFailed: 'run' });
  await queue.send(id, 'early', 'yes');
  await clock.advance('29d');
  await queue.send(id, 'verdict', 'a return');
  await clock.advance('1d');
  expect(days.toSorted()).toEqual([
    '06-22T00:00:00 split after yes,',
    '06-25T00:00:00 joined 0,1,2',
    '06-30T00:00:00 refund for a return',
    '06-30T00:00:00 report of dead',
  ]);
});
