import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import { PermanentFailure, Undeliverable } from '../../src/index.ts';
import { latch, many, openClient, openQueue, verdicts } from '../support/clients.ts';

describe('steps', () => {
  test('a retry and a redrive do not repeat a step, and get its result', async () => {
    const queue = await openQueue({ backoff: 0, maxAttempts: 2 });
    const { id } = await queue.add({});
    const done = [];
    await queue.work(async ({ step, attempt }) => {
      const [charge, nothing] = await Promise.all([
        step('charge', () => done.push('charge') && { id: 'ch_1' }),
        step('log', () => void done.push('log')),
      ]);
      if (attempt < 3) throw new Error('Down');
      return [charge, nothing === undefined];
    });
    expect((await queue.wait(id)).state).toBe('dead');
    await queue.redrive(id);
    expect(await queue.wait(id)).toMatchObject({ result: [{ id: 'ch_1' }, true], steps: ['charge', 'log'] });
    expect(done).toEqual(['charge', 'log']);
  });

  test('a step is stored before the handler goes on, and makes the run an attempt', async () => {
    const queue = await openQueue();
    const { id } = await queue.add({});
    await queue.work(async ({ step }) => {
      await step('first', () => 1);
      throw new Undeliverable(`Stored: ${(await queue.get(id)).steps}`);
    });
    expect(await queue.wait(id)).toMatchObject({ state: 'parked', attempts: 1, error: { message: 'Stored: first' } });
  });

  test('a handler that outlived its timeout can write nothing', async () => {
    const queue = await openQueue({ timeout: 50, maxAttempts: 1 });
    const { id } = await queue.add({});
    const [late, refusal] = [latch(), latch()];
    await queue.work(({ step, report }) =>
      step('slow', () => late.opened).catch((error) => report(1).then(() => refusal.open(error))),
    );
    await queue.wait(id);
    late.open();
    expect((await refusal.opened).code).toBe('timeout');
    expect(await queue.get(id)).toMatchObject({ steps: [], progress: undefined });
  });

  test('a result that cannot be stored fails the job for good, since a retry would repeat the step', async () => {
    const queue = await openQueue();
    const { id } = await queue.add({});
    await queue.work(({ step }) => step('big', () => 'x'.repeat(300_000)));
    expect(await queue.wait(id)).toMatchObject({ cause: 'permanent', error: { code: 'step_not_storable' } });
  });
});

test('progress can be read while the job runs, and the last report stands', async () => {
  const queue = await openQueue();
  const { id } = await queue.add({});
  const finish = latch();
  await queue.work(async ({ report }) => {
    await report({ done: 1 });
    await finish.opened;
    for (let done = 2; done <= 500; done++) void report({ done });
  });
  await expect.poll(() => queue.get(id)).toMatchObject({ state: 'running', progress: { done: 1 } });
  finish.open();
  expect(await queue.wait(id)).toMatchObject({ state: 'succeeded', progress: { done: 500 } });
});

test('middleware wraps the handler from the outside in, carries context, and can change the verdict', async () => {
  const client = await openClient();
  const storage = new AsyncLocalStorage();
  client.use((job, next) => storage.run([job.id], next));
  const inner = (_, next) => {
    storage.getStore().push('inner');
    return next().catch((cause) => Promise.reject(new PermanentFailure(cause.message, { cause })));
  };
  const queue = client.queue('jobs');
  const { id } = await queue.add({});
  await queue.work(async () => Promise.reject(new Error(storage.getStore().join())), { middleware: [inner] });
  expect(await queue.wait(id)).toMatchObject({ cause: 'permanent', error: { message: `${id},inner` } });
});

describe('workBatch', () => {
  const attempt = async ({ data }) => (data.n % 2 ? Promise.reject(new PermanentFailure('Odd')) : data.n);

  test.each([
    ['results and errors', (jobs) => jobs.map(({ data }) => (data.n % 2 ? new PermanentFailure('Odd') : data.n))],
    ['promises', (jobs) => jobs.map(attempt)],
    ['settled promises', (jobs) => Promise.allSettled(jobs.map(attempt))],
  ])('gives each job its own verdict from %s', async (_, handler) => {
    const queue = await openQueue();
    await queue.addMany(many(10));
    const sizes = [];
    await (await queue.workBatch((jobs) => sizes.push(jobs.length) && handler(jobs), { size: 4 })).idle();
    expect(sizes).toEqual([4, 4, 2]);
    expect((await queue.list()).jobs.map((job) => job.result ?? job.cause)).toEqual(
      [0, 2, 4, 6, 8].flatMap((n) => [n, 'permanent']),
    );
  });

  test.each([
    ['nothing', () => {}, 'succeeded'],
    ['a throw', () => Promise.reject(new Undeliverable('Unset')), 'undeliverable'],
    ['too few entries', () => [1], 'transient'],
    ['a hang', () => new Promise(() => {}), 'transient'],
  ])('gives all the same verdict on %s, and frees its slot', async (_, handler, verdict) => {
    const queue = await openQueue({ maxAttempts: 1, timeout: 200 });
    await queue.addMany(many(4));
    await (await queue.workBatch(handler, { size: 2 })).idle();
    expect((await queue.list()).jobs.flatMap(verdicts)).toEqual([verdict, verdict, verdict, verdict]);
  });

  test('waits for a batch to fill, and hands it back untried on stop', async () => {
    const queue = await openQueue();
    const sizes = [];
    const worker = await queue.workBatch((jobs) => void sizes.push(jobs.length), { size: 3, wait: '1h' });
    for (const n of [0, 1, 2, 3]) await queue.add({ n });
    await expect.poll(() => queue.counts()).toMatchObject({ succeeded: 3, running: 1 });
    await worker.stop();
    expect([sizes, (await queue.list({ state: 'ready' })).jobs]).toMatchObject([[3], [{ attempts: 0, runs: [] }]]);
  });
});
