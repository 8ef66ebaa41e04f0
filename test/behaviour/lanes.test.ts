import { expect, test } from 'vitest';
import { TransientFailure } from '../../src/index.ts';
import { aborted, freshPlace, latch, many, openClient, openQueue } from '../support/clients.ts';
import { startFleet } from '../support/fleet.ts';

/** The most runs that the ledger shows at once, among the entries that `wanted` picks. */
function peak(ledger, wanted) {
  let running = 0;
  return Math.max(...ledger.filter(wanted).map(({ event }) => (event === 'start' ? ++running : --running)));
}

test('three worker processes never exceed the limit of a lane or of the queue', async () => {
  const place = freshPlace();
  const queue = await openQueue({}, place);
  const ledger = await startFleet(3, place, {
    queueOptions: { maxRunning: 5, perLane: { maxRunning: 2 } },
    workOptions: { concurrency: 2 },
    together: 2,
  });
  await queue.addMany(many(150, (n) => ({ key: n < 60 ? 'a' : 'bc'[n % 2] })));
  await expect.poll(async () => (await queue.counts()).succeeded, { timeout: 50_000 }).toBe(150);
  expect(['a', 'b', 'c'].map((lane) => peak(ledger(), ({ key }) => key === lane))).toEqual([2, 2, 2]);
  expect(peak(ledger(), () => true)).toBeLessThanOrEqual(5);
  expect(new Set(ledger().map(({ pid }) => pid)).size).toBeGreaterThan(1);
});

test('an ordered lane keeps its order through retries and a killed worker, in three processes', async () => {
  const place = freshPlace();
  const queue = await openQueue({}, place);
  const ledger = await startFleet(3, place, {
    queueOptions: { perLane: { ordered: true }, backoff: 30 },
    workOptions: { concurrency: 5, lease: '2s' },
  });
  await queue.addMany(
    many(40, (n) => ({ key: 'ab'[n % 2], priority: n, data: { n, fails: n % 7 === 0 ? 2 : 0, kills: n === 12 } })),
  );
  await expect.poll(async () => (await queue.counts()).succeeded, { timeout: 50_000 }).toBe(40);
  for (const lane of 'ab') {
    const started = ledger().flatMap(({ key, event, n }) => (key === lane && event === 'start' ? n : []));
    expect(started).toEqual(started.toSorted((one, other) => one - other));
    expect(new Set(started).size).toBe(20);
  }
  expect((await queue.list()).jobs[12].runs[0].verdict).toBe('lost');
});

test('an ordered lane holds no slot while its head is in backoff, and moves on when the head is removed', async () => {
  const queue = await openQueue({ maxRunning: 1, perLane: { ordered: true }, backoff: '1h' });
  const [head, second, other] = await queue.addMany(many(3, (n) => ({ key: n < 2 ? 'a' : 'b' })));
  await queue.work(({ id }) => id === head.id && Promise.reject(new Error('Down')));
  await queue.wait(other.id);
  await expect
    .poll(async () => (await queue.lanes()).lanes)
    .toMatchObject([{ key: 'a', ready: 1, scheduled: 1, running: 0, closed: 'ordered' }]);
  await queue.remove(head.id);
  expect((await queue.wait(second.id)).state).toBe('succeeded');
});

test('with 100,000 jobs behind a closed lane, a job for another key is the next to start', {
  timeout: 180_000,
}, async () => {
  const queue = await openQueue();
  await queue.lane('closed').pause();
  for (let batch = 0; batch < 10; batch++) await queue.addMany(many(10_000, () => ({ key: 'closed' })));
  const started = [];
  const worker = await queue.work(({ key }) => void started.push(key));
  await queue.wait((await queue.add({}, { key: 'open' })).id);
  await worker.idle();
  expect(started).toEqual(['open']);
  expect((await queue.lanes()).lanes).toMatchObject([{ key: 'closed', ready: 100_000, closed: 'paused' }]);
});

test('a small tenant does not wait for a large one', async () => {
  const queue = await openQueue();
  await queue.addMany([...many(30, () => ({ tenant: 'large' })), ...many(2, () => ({ tenant: 'small' }))]);
  const order = [];
  await (await queue.work(({ tenant }) => void order.push(tenant))).idle();
  expect(order.lastIndexOf('small')).toBeLessThan(4);
});

test('an outage behind a breaker costs only the tripping attempts and the probes, and the lane drains by itself', async () => {
  const [failures, cooldown, concurrency] = [5, 200, 10];
  const queue = await openQueue({ backoff: 0, maxAttempts: 100, perLane: { breaker: { failures, cooldown } } });
  await queue.addMany(many(1000, () => ({ key: 'down' })));
  let outage = true;
  const starts = [];
  await queue.work(({ changedAt }) => outage && starts.push(changedAt.getTime()) && Promise.reject(new Error('Down')), {
    concurrency,
  });
  await expect.poll(() => starts.length).toBe(concurrency + 3);
  expect((await queue.lanes()).lanes).toMatchObject([{ broken: true }]);
  outage = false;
  await expect.poll(async () => (await queue.counts()).succeeded).toBe(1000);

  for (let probe = concurrency; probe < starts.length; probe++)
    expect(starts[probe] - starts[probe - 1]).toBeGreaterThanOrEqual(cooldown);
  const attempts = (await queue.list({ limit: 1000 })).jobs.reduce((sum, job) => sum + job.attempts, 0);
  expect(attempts).toBe(1000 + starts.length);
});

test('holdLane closes the lane for retryAfter, and no other', async () => {
  const queue = await openQueue();
  const added = await queue.addMany(many(4, (n) => ({ key: n < 3 ? 'throttled' : 'fine' })));
  await queue.work(
    ({ key }) =>
      key === 'throttled' && Promise.reject(new TransientFailure('429', { retryAfter: '1h', holdLane: true })),
  );
  await queue.wait(added[3].id);
  await expect
    .poll(async () => (await queue.lanes()).lanes)
    .toMatchObject([{ key: 'throttled', ready: 2, scheduled: 1, closed: 'held' }]);
  expect((await queue.lanes()).lanes[0].closedUntil).toEqual((await queue.get(added[0].id)).runAt);
});

test('a rate holds across workers', async () => {
  const place = freshPlace();
  const queues = await Promise.all([1, 2].map(() => openQueue({ rate: { limit: 5, per: 200 } }, place)));
  await Promise.all(queues.map((queue) => queue.work(() => {}, { concurrency: 10 })));
  const added = await queues[0].addMany(many(20));
  const jobs = await Promise.all(added.map(({ id }) => queues[0].wait(id)));
  const starts = jobs.map(({ runs }) => runs[0].startedAt.getTime()).sort();
  for (let at = 5; at < 20; at++) expect(starts[at] - starts[at - 5]).toBeGreaterThanOrEqual(200);
});

test('a permit comes back after a cancel', async () => {
  const queue = await openQueue({ perLane: { maxRunning: 1 } });
  const [first, second] = await queue.addMany(many(2, () => ({ key: 'k' })));
  const started = latch();
  await queue.work(
    ({ id, signal }) => {
      started.open();
      return id === first.id && aborted(signal).then((reason) => Promise.reject(reason));
    },
    { concurrency: 5 },
  );
  await started.opened;
  await queue.cancel(first.id);
  expect((await queue.wait(second.id)).state).toBe('succeeded');
  expect((await queue.lanes()).lanes).toEqual([]);
});

test('a pause from another client holds the queue until it is resumed', async () => {
  const place = freshPlace();
  const [operator, queue] = await Promise.all([openQueue({}, place), openQueue({}, place)]);
  await operator.pause();
  const { id } = await queue.add({});
  await (await queue.work(() => {})).idle();
  expect([(await queue.get(id)).state, (await queue.policy()).paused]).toEqual(['ready', true]);
  await operator.resume();
  expect((await queue.wait(id)).state).toBe('succeeded');
});

test('overrides lie over the policy, outlast a new worker, and can be removed', async () => {
  const client = await openClient();
  const queue = client.queue('jobs', { maxRunning: 50, perLane: { maxRunning: 1, rate: { limit: 1, per: '1h' } } });
  const paying = queue.lane({ tenant: 'paying' });
  await queue.override({ maxRunning: 20 });
  await paying.override({ maxRunning: 3, rate: false });
  await queue.addMany(many(10, (n) => ({ tenant: n % 2 ? 'paying' : 'free' })));
  await queue.work(() => new Promise(() => {}), { concurrency: 10 });

  const running = async () => (await queue.lanes()).lanes.map((lane) => [lane.tenant, lane.running, lane.closed]);
  await expect.poll(running).toEqual([
    ['free', 1, 'full'],
    ['paying', 3, 'full'],
  ]);
  expect(await queue.policy()).toMatchObject({
    maxRunning: 20,
    override: { maxRunning: 20 },
    perLane: { rate: { limit: 1, per: 3_600_000 } },
  });
  expect(await paying.policy()).toEqual({ maxRunning: 3, paused: false, override: { maxRunning: 3, rate: false } });
  await queue.override(null);
  await paying.override(null);
  expect(await queue.policy()).toMatchObject({ maxRunning: 50, override: undefined });
  expect(await paying.policy()).toMatchObject({ maxRunning: 1, override: undefined });

  const first = await queue.lanes({ limit: 1 });
  expect(await queue.lanes({ cursor: first.cursor })).toMatchObject({
    lanes: [{ tenant: 'paying' }],
    cursor: undefined,
  });
});
