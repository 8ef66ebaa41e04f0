import { expect, onTestFinished, test } from 'vitest';
import { times } from '../../../src/store/conformance/fixture.ts';
import { persist } from '../../../src/store/persist.ts';
import { many, openClient } from '../../support/clients.ts';
import { openAdmin, openDriver, streamOf } from './admin.ts';
import { startCluster } from './server.ts';

test('on three nodes, killing the stream’s leader under load loses nothing, and work goes on', {
  timeout: 120_000,
}, async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const place = { url: cluster.url, namespace: 'shop' };
  const open = async (url) => (await openClient({ ...place, url }, { timeout: '60s' })).queue('jobs');
  const ran = new Set();
  const first = await open(cluster.url);
  // The others are not told of replicas, and follow the namespace.
  const [second, producer] = [await open(cluster.url.split('?')[0]), await open(cluster.url.split('?')[0])];
  const acknowledged = await producer.addMany(many(20));
  for (const queue of [first, second]) await queue.work((job) => void ran.add(job.id), { concurrency: 10 });

  const leader = await cluster.leaderOf(streamOf(place));
  let killed;
  for (let round = 0; round < 60; round++) {
    if (round === 30) killed = leader.kill();
    acknowledged.push(...(await producer.addMany(many(20))));
  }
  await killed;
  await expect.poll(async () => (await producer.counts()).succeeded, { timeout: 60_000 }).toBe(acknowledged.length);
  expect([...ran].sort()).toEqual(acknowledged.map(({ id }) => id).sort());

  const survivor = { ...place, url: cluster.nodes.find((node) => node !== leader).url };
  await cluster.leaderOf('verdictq_shop');
  const { config } = await (await openAdmin(survivor)).streams.info(streamOf(place));
  expect(config.num_replicas).toBe(3);
  expect(await (await openDriver(survivor)).count()).toMatchObject({ succeeded: acknowledged.length, ready: 0 });
});

test('replicas that restart after clients raced on a queue still agree on it', { timeout: 120_000 }, async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const place = { url: cluster.url, namespace: 'shop' };
  const stream = streamOf(place);
  const [holder, producer] = [await openDriver(place), await openDriver(place)];
  await producer.add({});
  await holder.control({});
  // Each of these is in the log behind the holder's back, so the holder's next write is overtaken.
  const admin = await openAdmin({ url: cluster.nodes[0].url });
  const { subject, data } = await admin.streams.getMessage(stream, { seq: 1 });
  for (const _ of times(3)) {
    await admin.jetstream().publish(subject, data);
    await holder.add({}, {});
    await holder.add({});
  }
  // For each refusal, a restarting replica would store one of the last messages again.
  for (const _ of times(3)) await admin.jetstream().publish(subject, data);
  const leader = await cluster.leaderOf(stream);
  for (const node of cluster.nodes.filter((node) => node !== leader)) await node.restart();
  const patiently = (call) => persist(call, () => true);
  const drafts = [holder.draft()];
  await patiently(() => holder.store.add('jobs', drafts));

  const ends = () =>
    Promise.all(
      cluster.nodes.map(async ({ monitor }) => {
        const { account_details } = await (await fetch(`${monitor}/jsz?streams=true`)).json();
        const { state } = account_details[0].stream_detail.find(({ name }) => name === stream);
        return `${state.last_seq} ${state.last_ts}`;
      }),
    );
  await expect.poll(async () => new Set(await ends()).size).toBe(1);
  expect((await patiently(() => producer.count())).ready).toBe(11);
});
