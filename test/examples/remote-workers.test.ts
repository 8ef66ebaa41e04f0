import { describe, expect, onTestFinished, test } from 'vitest';
import { openReplica } from '../server/remote.ts';
import { startServer } from '../stores/nats/server.ts';
import { many, verdicts } from '../support/clients.ts';
import { languages, startExample } from '../support/example-workers.ts';

const openServer = (options) => openReplica({ url: 'sqlite::memory:', namespace: 'shop' }, options);

describe.each(languages)('the %s worker', (language) => {
  test('runs as it is with a token that can only work, and says why another is refused', async () => {
    const token = 'worker-0123456789abcdef';
    const { client, url } = await openServer({ tokens: [{ token, queues: ['cache-purge'], can: ['work'] }] });
    const queue = client.queue('cache-purge');
    const added = await queue.addMany(['fra', 'syd'].map((region) => ({ data: { region } })));
    startExample(language, url, { token });
    expect(await Promise.all(added.map(({ id }) => queue.wait(id)))).toMatchObject([
      { state: 'succeeded', result: { purged: 'fra.cdn.example.com' }, maxAttempts: 5 },
      { state: 'parked', attempts: 0, error: { code: 'no_hostname' } },
    ]);
    const { code, output } = await startExample(language, url).ended;
    expect([code === 0, output]).toEqual([false, expect.stringContaining('needs a valid token')]);
  });

  test('turns results and exceptions into verdicts, and keeps steps', async () => {
    const { queue, url, publish } = await openServer();
    await publish({ backoff: '1h' });
    const dropped = { state: 'succeeded', result: undefined, runs: [{ detail: { dropped: expect.any(String) } }] };
    const expected = {
      'é\0': { state: 'succeeded', result: { do: 'é\0' } },
      throw: { state: 'scheduled', attempts: 1, error: { message: 'Bad bytes: \uFFFD' } },
      transient: { state: 'scheduled', error: { code: 'throttled' }, sent: 'yes' },
      permanent: { state: 'dead', attempts: 1, error: { code: 'refused', stack: expect.stringContaining('scripted') } },
      undeliverable: { state: 'parked', attempts: 0 },
      suppressed: { state: 'suppressed', attempts: 0 },
      snoozed: { state: 'scheduled', attempts: 0, runs: [{ verdict: 'snoozed' }] },
      'huge number': dropped,
      'not a number': dropped,
      step: { state: 'succeeded', attempts: 2, result: 1, steps: ['first'] },
    };
    await queue.addMany(Object.keys(expected).map((task) => ({ data: { do: task } })));
    startExample(language, url, { lease: 30 });
    await expect.poll(async () => (await queue.list()).jobs).toMatchObject(Object.values(expected));
  });

  test('renews while its handler blocks, and on a signal finishes that job and takes no other', async () => {
    const { queue, url } = await openServer();
    const [{ id }] = await queue.addMany(many(2, () => ({ data: { do: 'block', ms: 4500 } })));
    const { child, ended } = startExample(language, url, { lease: 3 });
    await expect.poll(() => queue.counts()).toMatchObject({ running: 1 });
    await new Promise((resolve) => setTimeout(resolve, 1500));
    child.kill('SIGTERM');
    expect(await ended).toEqual({ code: 0, output: '' });
    const job = await queue.get(id);
    expect([verdicts(job), job.result >= 4499]).toEqual([['succeeded'], true]);
    expect(await queue.counts()).toMatchObject({ ready: 1, running: 0 });
  });

  test('hears of a cancel, and its job is lost if it is killed', async () => {
    const { queue, url } = await openServer();
    const [cancelled, lost] = await queue.addMany(many(2, () => ({ data: { do: 'hang' } })));
    const { child } = startExample(language, url, { lease: 2 });
    await expect.poll(() => queue.get(cancelled.id)).toMatchObject({ progress: 'hanging' });
    await queue.cancel(cancelled.id);
    expect(await queue.wait(cancelled.id)).toMatchObject({ state: 'cancelled', error: { message: 'Aborted' } });
    await expect.poll(() => queue.get(lost.id)).toMatchObject({ progress: 'hanging' });
    child.kill('SIGKILL');
    await expect.poll(() => queue.get(lost.id)).toMatchObject({ state: 'ready', runs: [{ verdict: 'lost' }] });
  });
});

test('a Python handler can end a process that it has forked', async () => {
  const { queue, url } = await openServer();
  const { id } = await queue.add({ do: 'end a child' });
  startExample('python', url, { lease: 30 });
  expect(await queue.wait(id)).toMatchObject({ state: 'succeeded', result: -15 });
});

test('the wedge: 236 poison jobs hold none of 60 PHP workers on NATS', { timeout: 180_000 }, async () => {
  const nats = await startServer();
  onTestFinished(() => nats.stop());
  const { queue, url, publish } = await openReplica({ url: nats.url, namespace: 'shop' });
  // No job that waited for a backoff could finish within this test.
  await publish({ maxRunning: 60, maxAttempts: 5, backoff: '10m' });
  await queue.addMany(many(236, (n) => ({ data: { do: ['undeliverable', 'permanent', 'throw'][n % 3] } })));
  await queue.addMany(many(1390, () => ({ data: { do: 'purge' }, group: 'healthy' })));
  for (let slots = 0; slots < 60; slots += 1) startExample('php', url, { lease: 60 });

  await expect
    .poll(() => queue.counts(), { timeout: 150_000, interval: 200 })
    .toMatchObject({ succeeded: 1390, parked: 79, dead: 79, scheduled: 78, running: 0 });
  const { jobs } = await queue.list({ limit: 2000 });
  const costs = new Set(jobs.map(({ state, attempts, runs }) => `${state}: ${attempts} of ${runs.length}`));
  expect([...costs].toSorted()).toEqual(['dead: 1 of 1', 'parked: 0 of 1', 'scheduled: 1 of 1', 'succeeded: 1 of 1']);
});
