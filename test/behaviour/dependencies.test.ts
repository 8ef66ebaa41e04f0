import { expect, test } from 'vitest';
import { contextOf } from '../../src/client/internals.ts';
import { PermanentFailure } from '../../src/index.ts';
import { MAX_RESULTS_BYTES } from '../../src/model/waits.ts';
import { freshPlace, latch, many, openClient } from '../support/clients.ts';
import { flowRecords, isPaid, killAfterEachWrite, ref } from '../support/flows.ts';

const LATER = { delay: '1h' };
const ids = (added) => added.map(({ id }) => id);
const parked = { state: 'parked', attempts: 0, error: { code: 'dependency_failed' } };
const total = async (queue) => Object.values(await queue.counts()).reduce((sum, count) => sum + count);

/** A queue whose jobs die while their data is in `broken`, and otherwise give their data and what they came after. */
async function openFlow(options = {}) {
  const client = await openClient();
  const queue = client.queue('jobs', options);
  const broken = new Set();
  const worker = await queue.work(({ data, after }) => {
    if (broken.has(data)) throw new PermanentFailure(`${data} is broken`);
    return after.length > 0 ? { data, after } : data;
  });
  const now = async ({ id }) => {
    await queue.update(id, { delay: 0 });
    await worker.idle();
  };
  const mend = async ({ id }) => {
    broken.delete((await queue.get(id)).data);
    await queue.redrive(id);
    await worker.idle();
  };
  return { client, queue, worker, broken, now, mend };
}

async function diamond(right) {
  const client = await openClient();
  const [ends, lefts, rights] = ['ends', 'lefts', 'rights'].map((name) => client.queue(name));
  const top = ref(ends, await ends.add({ n: 2 }));
  const branches = [
    ref(lefts, await lefts.add({}, { after: [top] })),
    ref(rights, await rights.add({}, { after: [top] })),
  ];
  const join = await ends.add({}, { after: branches });
  await lefts.work(({ after }) => after[0].result + 1);
  await rights.work(right);
  await ends.work(({ data, after }) => data.n ?? after.map(({ result }) => result));
  return { client, ends, rights, branches, join };
}

test('a diamond across three queues runs in order and passes results', async () => {
  const { ends, join } = await diamond(({ after }) => after[0].result * 10);
  expect(await ends.wait(join.id)).toMatchObject({ state: 'succeeded', attempts: 1, result: [3, 20] });
});

test('a dead branch parks the join untried, and one redrive of it finishes the flow', async () => {
  let broken = true;
  const { client, ends, rights, branches, join } = await diamond(() => {
    if (broken) throw new PermanentFailure('No codec');
    return 'mended';
  });
  expect(await ends.wait(join.id)).toMatchObject({
    state: 'parked',
    attempts: 0,
    error: { code: 'dependency_failed' },
  });
  expect(JSON.stringify(await client.health({ queue: 'ends' }))).toContain(branches[1].id);
  broken = false;
  await rights.redrive(branches[1].id);
  await expect.poll(() => ends.get(join.id)).toMatchObject({ state: 'succeeded', attempts: 1, result: [3, 'mended'] });
});

test('a job waits for all, also for those that have finished, and gets their outcomes in the order given', async () => {
  const { queue, now } = await openFlow();
  const [done, late] = await queue.addMany([{ data: 'done' }, { data: 'late', ...LATER }]);
  await queue.wait(done.id);
  const { id } = await queue.add('last', { after: ids([late, done, late]) });
  expect(await queue.get(id)).toMatchObject({ state: 'scheduled', waitingFor: { kind: 'after', count: 3 } });
  await now(late);
  const after = [late, done, late].map((one) => ({ ...ref(queue, one), state: 'succeeded' }));
  const job = await queue.wait(id);
  expect(job.result).toMatchObject({ data: 'last', after });
  expect([job.result.after.map(({ result }) => result), job.waitingFor]).toEqual([['late', 'done', 'late'], undefined]);
  for (const after of [[], [done.id]])
    expect((await queue.wait((await queue.add('at once', { after })).id)).state).toBe('succeeded');
});

test('an add that could never run is refused, and stores nothing', async () => {
  const client = await openClient();
  const queue = client.queue('jobs');
  const theirs = await queue.add({}, { tenant: 'acme', unique: 'u' });
  const refused = (options) => expect(queue.add({}, options)).rejects;
  for (const options of [
    { after: ['no such id'] },
    { after: [theirs.id] },
    { after: [theirs.id], tenant: 'other' },
    { after: [theirs.id, { queue: 'elsewhere', id: theirs.id }], tenant: 'acme' },
  ])
    await refused(options).toMatchObject({ code: 'NOT_FOUND' });
  const own = { after: [theirs.id], tenant: 'acme' };
  await refused({ ...own, after: Array(10_001).fill(theirs.id) }).toThrow('at most 10,000');
  await refused({ ...own, bundle: 'b' }).toThrow('bundle');
  await refused({ ...own, unique: 'u', ifExists: 'replace' }).toThrow('wait for itself');
  expect(await queue.add({}, { ...own, unique: 'u' })).toEqual({ id: theirs.id, added: false });
  expect([await total(queue), await flowRecords(client)]).toEqual([1, []]);
});

test('a replace is refused if it would wait for a job that waits for it, also in its ordered lane', async () => {
  const client = await openClient();
  const queue = client.queue('jobs', { perLane: { ordered: true }, backoff: '1h' });
  const worker = await queue.work(() => Promise.reject(new Error('Down')));
  const [head, behind] = await queue.addMany([
    { data: 1, key: 'k', unique: 'head' },
    { data: 2, key: 'k' },
  ]);
  await expect.poll(() => queue.get(head.id)).toMatchObject({ state: 'scheduled' });
  await worker.stop();
  const second = await client.queue('other').add(3, { after: [{ queue: 'jobs', id: head.id }] });
  const third = await queue.add(4, { after: [{ queue: 'other', id: second.id }] });
  const replace = ({ id }) => queue.add(5, { unique: 'head', ifExists: 'replace', after: [id] });

  for (const waiter of [behind, third]) await expect(replace(waiter)).rejects.toThrow('wait for itself');
  expect((await queue.get(head.id)).data).toBe(1);
  expect(await replace(await queue.add(6, { key: 'another' }))).toMatchObject({ id: head.id, replaced: true });
});

test(`ifFailed runs the job with the failure, or cancels it, and then a redrive of both finishes it`, async () => {
  const { queue, broken, now, mend } = await openFlow();
  broken.add('first');
  const first = await queue.add('first', LATER);
  const addBoth = () => queue.addMany(['run', 'cancel'].map((data) => ({ data, after: [first.id], ifFailed: data })));
  const before = await addBoth();
  await now(first);
  const pairs = [before, await addBoth()];
  for (const [run, cancel] of pairs) {
    expect((await queue.wait(run.id)).result.after).toMatchObject([
      { state: 'dead', error: { message: 'first is broken' } },
    ]);
    expect(await queue.wait(cancel.id)).toMatchObject({ ...parked, state: 'cancelled' });
  }
  await mend(first);
  for (const [, cancel] of pairs) {
    expect((await queue.get(cancel.id)).state).toBe('cancelled');
    await queue.redrive(cancel.id);
    expect((await queue.wait(cancel.id)).state).toBe('succeeded');
  }
});

test('a failure parks a whole chain at once, which goes on when the last failure has healed', async () => {
  const { queue, broken, now, mend } = await openFlow();
  broken.add('b').add('c');
  const [a, b, c] = await queue.addMany(['a', 'b', 'c'].map((data) => ({ data, ...LATER })));
  const chain = [await queue.add('link', { after: ids([a, b, c]) })];
  while (chain.length < 4) chain.push(await queue.add('link', { after: [chain.at(-1).id] }));
  const blames = async ({ id }, culprit) => {
    const job = await queue.get(id);
    expect(job).toMatchObject(parked);
    expect(job.error.message).toContain(culprit.id);
  };
  await now(c);
  await blames(chain[0], c);
  await blames(chain[3], chain[2]);
  await now(b);
  await mend(b);
  await blames(chain[0], c);
  await mend(c);
  expect(await queue.get(chain[0].id)).toMatchObject({ state: 'scheduled', waitingFor: { kind: 'after' } });
  await now(a);
  await expect.poll(() => queue.get(chain[3].id)).toMatchObject({ state: 'succeeded', attempts: 1 });
});

test('neither update, release nor redrive gets a job past what it waits for', async () => {
  const { queue, worker, broken, now, mend } = await openFlow();
  broken.add('first');
  const first = await queue.add('first', LATER);
  const { id } = await queue.add('old', { after: [first.id] });
  await expect(queue.update(id, { delay: 0 })).rejects.toMatchObject({ code: 'WRONG_STATE' });
  await queue.update(id, { data: 'new', priority: 5 });
  await queue.cancel(id);
  await queue.redrive(id);
  await worker.idle();
  expect(await queue.get(id)).toMatchObject({ state: 'scheduled', attempts: 0 });
  await now(first);
  await queue.release(id);
  await worker.idle();
  expect(await queue.get(id)).toMatchObject(parked);
  await mend(first);
  expect(await queue.wait(id)).toMatchObject({ attempts: 1, result: { data: 'new' } });
});

test('a job whose unique name was taken while it was parked stays so, and says why', async () => {
  const { queue, broken, mend } = await openFlow();
  broken.add('first');
  const first = await queue.add('first');
  const { id } = await queue.add('second', { after: [first.id], unique: 'u' });
  await queue.wait(id);
  const rival = await queue.add('rival', { unique: 'u', ...LATER });
  await mend(first);
  expect(await queue.get(id)).toMatchObject({ state: 'parked', error: { code: 'unique_taken' } });
  await queue.cancel(rival.id);
  await queue.release(id);
  expect((await queue.wait(id)).state).toBe('succeeded');
});

test('ttl counts from when the dependencies are met, and a delay still holds then', async () => {
  const { client, queue, now } = await openFlow();
  const first = await queue.add('first', LATER);
  const idle = client.queue('idle');
  const after = [ref(queue, first)];
  const added = await idle.addMany([
    { data: 'soon', after, ttl: '1m' },
    { data: 'later', after, ttl: '1m', ...LATER },
  ]);
  const read = () => contextOf(client).store.get('idle', ids(added));
  expect(await read()).toMatchObject([{ expiresAt: 0 }, { expiresAt: 0 }]);
  await now(first);
  const [soon, later] = await read();
  expect(soon.runAt).toBeGreaterThanOrEqual(+(await queue.get(first.id)).runs[0].finishedAt);
  expect(soon).toMatchObject({ state: 'ready', expiresAt: soon.runAt + 60_000 });
  const due = later.createdAt + 3_600_000;
  expect(later).toMatchObject({ state: 'scheduled', runAt: due, expiresAt: due + 60_000 });
});

test('results past the total are left out and flagged', async () => {
  const client = await openClient();
  const [parts, wholes] = [client.queue('parts'), client.queue('wholes')];
  const size = 60_000;
  const fitting = Math.floor(MAX_RESULTS_BYTES / (size + 2));
  const after = (await parts.addMany(many(fitting + 3))).map((one) => ref(parts, one));
  const { id } = await wholes.add({}, { after });
  await parts.work(() => 'r'.repeat(size), { concurrency: 10 });
  await wholes.work((job) => job.after.map(({ result, resultOmitted }) => result?.length ?? resultOmitted));
  expect((await wholes.wait(id)).result.toSorted()).toEqual([...Array(fitting).fill(size), true, true, true]);
});

test.each(['cancel', 'remove'])(
  'to %s a dependency ends every wait for it, and no record outlasts the jobs',
  async (move) => {
    const client = await openClient();
    const [parts, wholes] = [client.queue('parts'), client.queue('wholes')];
    const part = ref(parts, await parts.add({}));
    // More than the dependency keeps edges for in itself.
    const waiters = await wholes.addMany(many(20, () => ({ after: [part] })));
    const joiner = await wholes.add('joins');
    await wholes.work((job) => job.join('part', [part]));
    await expect.poll(() => wholes.get(joiner.id)).toMatchObject({ waitingFor: { kind: 'join' } });
    await parts[move](part.id);
    expect((await wholes.wait(joiner.id)).result).toMatchObject([{ ...part, state: 'cancelled' }]);
    for (const { id } of waiters) expect(await wholes.get(id)).toMatchObject(parked);
    expect(await flowRecords(client)).not.toEqual([]);
    for (const queue of [wholes, parts]) await queue.remove({ all: true });
    expect([await total(parts), await total(wholes), await flowRecords(client)]).toEqual([0, 0, []]);
  },
);

test.each([{ keep: { succeeded: 0 } }, { keep: { succeeded: 1 } }, { keepCount: { succeeded: 0 } }])(
  'with %j every outcome arrives, and then nothing is left',
  async (options) => {
    const client = await openClient();
    const [parts, wholes] = [client.queue('parts', options), client.queue('wholes', options)];
    const after = (await parts.addMany(many(3))).map((one) => ref(parts, one));
    await wholes.addMany(many(20, () => ({ after })));
    await parts.work(({ data }) => data.n);
    await expect.poll(() => total(parts)).toBe(0);
    const seen = [];
    await wholes.work((job) => void seen.push(job.after.map(({ result }) => result)), { concurrency: 20 });
    await expect.poll(() => total(wholes)).toBe(0);
    expect([seen, await flowRecords(client)]).toEqual([Array(20).fill([0, 1, 2]), []]);
  },
);

test('a replace forgets what the job waited for, also an outcome that is on its way', async () => {
  const place = freshPlace();
  const [client, other] = [await openClient(place), await openClient(place)];
  const queue = client.queue('jobs');
  const first = await queue.add('first');
  const { id } = await queue.add('old', { after: [first.id], unique: 'u' });
  const { store } = contextOf(other);
  const putRecords = store.putRecords.bind(store);
  store.putRecords = async (writes) => {
    store.putRecords = putRecords;
    await queue.add('new', { unique: 'u', ifExists: 'replace' });
    return putRecords(writes);
  };
  await other.queue('jobs').cancel(first.id);
  expect([await queue.get(id), await flowRecords(client)]).toMatchObject([{ state: 'ready', data: 'new' }, []]);
});

test('jobs that are added while their dependency ends all hear of it', async () => {
  const place = freshPlace();
  const [client, other] = [await openClient(place), await openClient(place)];
  const [parts, wholes] = [other.queue('parts'), client.queue('wholes')];
  const finish = latch();
  await parts.work(() => finish.opened);
  const after = [ref(parts, await parts.add({}))];
  const addSome = async () => {
    for (let n = 0; n < 15; n++) {
      await wholes.add({}, { after });
      if (n === 8) finish.open();
    }
  };
  await Promise.all([addSome(), addSome(), addSome(), addSome()]);
  await expect.poll(() => wholes.counts()).toMatchObject({ ready: 60 });
});

test('a join that could never end fails for good', async () => {
  const client = await openClient();
  const queue = client.queue('jobs', { perLane: { ordered: true } });
  const theirs = await queue.add('theirs', { tenant: 'acme', ...LATER });
  const targets = {
    unknown: async () => 'no such id',
    theirs: async () => theirs.id,
    itself: async ({ id }) => id,
    waiter: async ({ id }) => (await queue.add('other', { after: [id], key: 'other' })).id,
    async distant({ id }) {
      const crowd = await queue.addMany(many(20, () => ({ data: 'other', after: [id], key: 'other' })));
      return (await queue.add('other', { after: [crowd.at(-1).id], key: 'other' })).id;
    },
    behind: async ({ key }) => (await queue.add('other', { key })).id,
  };
  await queue.work(async (job) => job.data === 'other' || job.join('it', [await targets[job.data](job)]));
  const added = await queue.addMany(Object.keys(targets).map((data) => ({ data, key: data })));
  expect(await Promise.all(added.map(({ id }) => queue.wait(id)))).toMatchObject(
    ['NOT_FOUND', 'NOT_FOUND', ...Array(4).fill('join_deadlock')].map((code) => ({
      state: 'dead',
      cause: 'permanent',
      attempts: 1,
      error: { code },
    })),
  );
});

test('of two jobs that join each other at one moment, at least one fails, and so both end', async () => {
  const queue = (await openClient()).queue('jobs');
  const pair = ids(await queue.addMany(many(2)));
  await queue.work((job) => job.join('other', [pair[1 - job.data.n]]), { concurrency: 2 });
  const ended = await Promise.all(pair.map((id) => queue.wait(id)));
  expect(ended.map(({ error }) => error?.code)).toContain('join_deadlock');
});

test('whichever write an add, a join or a delivery of outcomes is killed after, the flow finishes', async () => {
  const place = freshPlace();
  const client = await openClient(place, { poll: 100 });
  const keep = { succeeded: 0 };
  const [parts, wholes] = [client.queue('parts'), client.queue('wholes', { keep })];
  const queues = [parts, wholes];
  const [expected, seen] = [[], []];
  const handler = async (job) => {
    if (job.data.n !== undefined) return job.data.n;
    const outcomes = job.data.join ? await job.join('parts', job.data.join) : job.after;
    seen.push(`${job.id} ${outcomes.map(({ result }) => result)}`);
  };
  const addParts = async (queue) => (await queue.addMany(many(2))).map((one) => ref(queue, one));
  const expectAll = (added) => expected.push(...added.map(({ id }) => `${id} 0,1`));

  const rounds = await Promise.all([
    killAfterEachWrite(place, async (victim) => {
      const after = await addParts(parts);
      await victim.queue('wholes').addMany(many(18, () => ({ data: {}, after, group: 'added' })));
    }),
    killAfterEachWrite(place, async (victim, n) => {
      const queue = client.queue(`joins-${n}`, { keep });
      queues.push(queue);
      const job = await queue.add({ join: await addParts(parts) });
      expectAll([job]);
      await victim.queue(queue.name, { keep }).work(handler, { lease: '2s' });
      return () => isPaid(client, ref(queue, job), 'scheduled');
    }),
    killAfterEachWrite(place, async (victim, n) => {
      const queue = client.queue(`parts-${n}`, { keep });
      queues.push(queue);
      const after = await addParts(queue);
      expectAll(await wholes.addMany(many(18, () => ({ data: {}, after }))));
      await victim.queue(queue.name, { keep }).work(handler, { concurrency: 2, lease: '2s' });
      return async () => (await total(queue)) === 0;
    }),
  ]);
  expect(Math.min(...rounds)).toBeGreaterThan(4);
  // Only the add that was killed after its first write has stored no job.
  const { jobs } = await wholes.list({ group: 'added', limit: 1000 });
  expect(jobs).toHaveLength(18 * (rounds[0] - 1));
  expectAll(jobs);

  await Promise.all(queues.map((queue) => queue.work(handler, { concurrency: 20 })));
  for (const queue of queues.slice(1)) await expect.poll(() => total(queue), { interval: 100 }).toBe(0);
  expect(seen.toSorted()).toEqual(expected.toSorted());
  await parts.remove({ all: true });
  // A list is written before its job refers to it, so that add has left its own. A join's next run takes its list over.
  expect((await flowRecords(client)).map((key) => key.split('.')[0])).toEqual(Array(18).fill('joins'));
});

test('an add that is repeated under its key is answered, though what it came after is gone', async () => {
  const queue = (await openClient()).queue('jobs');
  const first = await queue.add({}, LATER);
  const second = { data: {}, after: [first.id], idempotencyKey: 'second' };
  const [{ id }] = await queue.addMany([second]);
  await queue.remove(first.id);
  expect(await queue.addMany([{ data: {} }, second, { data: {} }])).toMatchObject([
    { added: true },
    { id, added: false },
    { added: true },
  ]);
  await expect(queue.addMany([{ ...second, idempotencyKey: 'third' }])).rejects.toMatchObject({ code: 'NOT_FOUND' });
});
