import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { drive, times } from '../../../src/store/conformance/fixture.ts';
import { freshPlace, openClient } from '../../support/clients.ts';
import { startProxy } from '../../support/proxy.ts';
import { changeUrl, openBareStore, openPool } from './databases.ts';
import { startServer } from './server.ts';

async function ownServer(options) {
  const server = await startServer(options);
  onTestFinished(() => server.stop());
  return server;
}

async function throughProxy(place) {
  const proxy = await startProxy(Number(new URL(place.url).port));
  onTestFinished(() => proxy.close());
  return { proxy, proxied: { ...place, url: changeUrl(place.url, { port: proxy.port }) } };
}

/** Adds and works without a pause. `check` stops, and holds the store against what the adds were told. */
async function startLoad(place) {
  const queue = (await openClient(place, { poll: 100 })).queue('jobs');
  const handled = [];
  await queue.work((job) => void handled.push(job.id), { concurrency: 40 });
  const acknowledged = [];
  const unknown = [];
  let going = true;
  onTestFinished(() => {
    going = false;
  });
  const producers = times(8, async (n) => {
    while (going && acknowledged.length < 50_000) {
      await queue.add(n, n % 2 ? { key: `k${n}` } : undefined).then(
        ({ id }) => acknowledged.push(id),
        (error) => unknown.push(error),
      );
    }
  });
  return {
    async progress() {
      const before = handled.length;
      await expect.poll(() => handled.length).toBeGreaterThan(before + 50);
    },
    async check() {
      going = false;
      await Promise.all(producers);
      expect(unknown.filter(({ code }) => code !== 'STORE_UNAVAILABLE')).toEqual([]);
      await expect.poll(() => queue.counts()).toMatchObject({ ready: 0, running: 0 });
      const possible = new Set(unknown.flatMap(({ ids }) => ids));
      expect(handled.filter((id) => !possible.has(id)).sort()).toEqual(acknowledged.sort());
      expect((await queue.counts()).succeeded).toBe(handled.length);
    },
  };
}

test('through a killed server, every acknowledged add runs once and the worker resumes by itself', async () => {
  // The log's own writer sleeps, so what survives is what a commit waited for.
  const server = await ownServer({ durable: true, settings: { wal_writer_delay: '10s' } });
  const load = await startLoad(server);
  for (let kills = 0; kills < 2; kills++) {
    await load.progress();
    await server.restart();
  }
  await load.progress();
  await load.check();
  const findings = await (await openBareStore({ url: server.url, namespace: 'n' })).diagnose();
  expect(findings.filter(({ level }) => level !== 'ok')).toEqual([]);
});

test('through cut connections, every acknowledged add runs once', async () => {
  const { proxy, proxied } = await throughProxy(freshPlace());
  const load = await startLoad(proxied);
  for (let cuts = 0; cuts < 5; cuts++) {
    await load.progress();
    proxy.cut();
  }
  await load.progress();
  await load.check();
});

test('an add whose reply is lost is stored once', async () => {
  const place = freshPlace();
  const { proxy, proxied } = await throughProxy(place);
  const [queue, witness] = [(await openClient(proxied)).queue('jobs'), (await openClient(place)).queue('jobs')];
  proxy.loseReplies();
  const adding = queue.add({});
  await expect.poll(() => witness.counts()).toMatchObject({ ready: 1 });
  proxy.cut();
  expect(await adding).toMatchObject({ added: true });
  expect((await witness.counts()).ready).toBe(1);
});

test('a worker hears of new jobs again after its connections are cut', async () => {
  const place = freshPlace();
  const { proxy, proxied } = await throughProxy(place);
  const producer = (await openClient(place)).queue('jobs');
  await (await openClient(proxied, { poll: '1h' })).queue('jobs').work(() => {});
  for (let round = 0; round < 3; round++) {
    await producer.wait((await producer.add({})).id, { timeout: '20s' });
    proxy.cut();
  }
});

test('with the server silent, an add rejects and close returns', async () => {
  const { proxy, proxied } = await throughProxy(freshPlace());
  const [producer, consumer] = [await openClient(proxied, { timeout: 100 }), await openClient(proxied)];
  await consumer.queue('jobs').work(() => {});
  proxy.stall();
  const closing = consumer.close({ grace: 0 });
  await expect(producer.queue('jobs').add({})).rejects.toMatchObject({
    code: 'STORE_UNAVAILABLE',
    ids: [expect.any(String)],
  });
  await Promise.all([closing, producer.close()]);
});

test('a client that stops reading in the middle of a large claim holds up no other', async () => {
  const place = freshPlace();
  const socket = new Socket();
  const pool = openPool(place.url, { max: 1, stream: () => socket });
  const [frozen, other] = [drive(await openBareStore(place, { pool })), drive(await openBareStore(place))];
  // Far more than the sockets between them can hold.
  await other.add(...times(601, { data: JSON.stringify('x'.repeat(32_000)) }));
  socket.pause();
  frozen.claim(600).catch(() => {});
  await expect.poll(() => other.count()).toMatchObject({ running: 600 });
  expect(await other.claim()).toHaveLength(1);
});

test.each([
  ['disk', 'fsize', 20e6, 4, /could not extend file/],
  ['memory', 'data', 12e6, 8, /out of memory/],
])('a server that is out of %s refuses adds and loses nothing', async (_, resource, bytes, batch, reason) => {
  const server = await ownServer();
  const [pid] = readFileSync(join(server.folder, 'postmaster.pid'), 'utf8').split('\n');
  // The backends that it starts from now on inherit the limit.
  const limit = (to) => execFileSync('prlimit', ['--pid', pid, `--${resource}=${to}:`], server.owner);
  const open = async () => (await openClient(server, { timeout: 100 })).queue('jobs');
  const stored = [await (await open()).add('first')];
  limit(bytes);

  const queue = await open();
  const large = () => times(batch, () => ({ data: randomBytes(380_000).toString('base64') }));
  let refusal;
  for (let tries = 0; tries < 20 && !refusal; tries++) {
    await queue.addMany(large()).then(
      (added) => stored.push(...added),
      (error) => (refusal = error),
    );
  }
  expect(refusal).toMatchObject({ code: 'STORE_UNAVAILABLE', message: expect.stringMatching(reason) });

  limit('unlimited');
  const recovered = await open();
  stored.push(await recovered.add('last'));
  const handled = [];
  await recovered.work((job) => void handled.push(job.id), { concurrency: 10 });
  await expect.poll(() => handled.toSorted()).toEqual(stored.map(({ id }) => id).sort());
});
