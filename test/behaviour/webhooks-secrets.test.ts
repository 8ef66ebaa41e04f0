import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { servicesOf } from '../../src/client/internals.ts';
import { freshPlace, recordingLogger } from '../support/clients.ts';
import { startReceiver } from '../support/receiver.ts';
import { deliver, isSignedBy, newKey, newSecret, openHooks } from '../webhooks/outbox.ts';

const TOKEN = 'token-5f1c9a';
const PASSWORD = 'pa55-w0rd';
const BASIC = Buffer.from(`user:${PASSWORD}`).toString('base64');

/** One delivery to an endpoint and one call, both with every kind of secret. */
async function addBoth(hooks, receiver, secret) {
  const target = { url: receiver.url.replace('//', `//user:${PASSWORD}@`), headers: { 'x-token': TOKEN }, secret };
  const endpoint = await hooks.endpoints.create(target);
  const { deliveries } = await hooks.publish({ type: 'a' });
  return { endpoint, ids: [...deliveries, (await hooks.send({ ...target, body: {} })).id] };
}

function expectAuthentic(receiver, secret) {
  const headers = { 'x-token': TOKEN, authorization: `Basic ${BASIC}` };
  expect(receiver.requests).toMatchObject([{ headers }, { headers }]);
  expect(receiver.requests.map((request) => isSignedBy(secret, request))).toEqual([true, true]);
}

function expectHidden(value, secret) {
  const text = inspect(value, { depth: 20, maxStringLength: null });
  for (const hidden of [secret.slice(6), TOKEN, PASSWORD, BASIC]) expect(text).not.toContain(hidden);
}

async function storedRecords(client) {
  const found = [];
  for (const root of ['endpoints', 'call-keys'])
    for await (const { value } of servicesOf(client).records(root).scan([])) found.push(value);
  return found;
}

test.for([
  ['the wrong key', newKey()],
  ['no key', undefined],
])('a worker with %s parks without a request, and with the right one release delivers signed', async ([, wrongKey]) => {
  const place = freshPlace();
  const right = await openHooks(place, { encryptionKey: newKey() });
  const wrong = await openHooks(place, { encryptionKey: wrongKey });
  const receiver = await startReceiver();
  const secret = newSecret();
  const { ids } = await addBoth(right, receiver, secret);

  const worker = await wrong.work();
  for (const id of ids) {
    const parked = { state: 'parked', attempts: 0, sent: 'no', error: { code: 'secret_unreadable' } };
    expect(await right.deliveries.wait(id)).toMatchObject(parked);
    await expect(right.redeliver(id)).rejects.toMatchObject({
      code: 'PARKED',
      message: expect.stringContaining('encryptionKey'),
    });
  }
  expect(receiver.connections()).toBe(0);
  await worker.stop();

  await right.work();
  expect(await right.deliveries.release({ code: 'secret_unreadable' })).toMatchObject({ count: 2 });
  for (const id of ids) expect(await right.deliveries.wait(id)).toMatchObject({ state: 'succeeded', attempts: 1 });
  expectAuthentic(receiver, secret);
});

test.for([
  ['with', newKey()],
  ['without', undefined],
])('%s a key, no listing, log or error shows a secret, even if the receiver echoes it', async ([, encryptionKey]) => {
  const logger = recordingLogger();
  const hooks = await openHooks(freshPlace(), { encryptionKey }, { logger });
  const receiver = await startReceiver(({ headers }) => ({ status: 410, body: JSON.stringify(headers) }));
  const secret = newSecret();
  const { endpoint, ids } = await addBoth(hooks, receiver, secret);
  const errors = [];
  await hooks.work({ onError: (error, job) => errors.push(error, job) });
  const jobs = await Promise.all(ids.map((id) => hooks.deliveries.wait(id)));
  await expect.poll(() => errors.length).toBe(4);

  expectAuthentic(receiver, secret);
  for (const job of jobs) expect(job.runs[0].detail.response).toContain('"x-token":"[hidden]"');
  const { client, endpoints } = hooks;
  const listings = [client.queue('webhooks').list(), endpoints.list(), endpoints.get(endpoint.id), client.health()];
  expectHidden([jobs, errors, logger.entries, await Promise.all(listings)], secret);
});

test('reencrypt takes what is stored from no key to one, and on to another, and waiting deliveries still go', async () => {
  const place = freshPlace();
  const [first, second] = [newKey(), newKey()];
  const using = (encryptionKey) => openHooks(place, { encryptionKey });
  const receiver = await startReceiver();
  const secret = newSecret();
  const bare = await using(undefined);
  const { endpoint, ids } = await addBoth(bare, receiver, secret);
  await bare.endpoints.rotateSecret(endpoint.id);
  expect(endpoint.encrypted).toBe(false);
  expect(JSON.stringify(await storedRecords(bare.client))).toContain(TOKEN);

  expect(await (await using(first)).reencrypt()).toEqual({ count: 2, unreadable: 0 });
  expectHidden(await storedRecords(bare.client), secret);
  const latest = await using(second);
  expect(await latest.reencrypt()).toEqual({ count: 0, unreadable: 2 });
  expect(await (await using([second, first])).reencrypt()).toEqual({ count: 2, unreadable: 0 });
  expect(await latest.reencrypt()).toEqual({ count: 0, unreadable: 0 });

  await latest.work();
  await Promise.all(ids.map((id) => latest.deliveries.wait(id)));
  expectAuthentic(receiver, secret);
  expect(await latest.endpoints.get(endpoint.id)).toMatchObject({ encrypted: true });
});

test('a process without the key can disable an endpoint but not touch its secrets, and a lost key can be replaced', async () => {
  const place = freshPlace();
  const lost = await openHooks(place, { encryptionKey: newKey() });
  const [keyless, fresh] = [await openHooks(place), await openHooks(place, { encryptionKey: newKey() })];
  const receiver = await startReceiver();
  const { id } = await lost.endpoints.create({ url: receiver.url, headers: { 'x-token': 'old' } });
  expectHidden(await storedRecords(lost.client), await lost.endpoints.secret(id));
  for (const { endpoints } of [keyless, fresh]) {
    await expect(endpoints.secret(id)).rejects.toThrow(/encryptionKey/);
    await expect(endpoints.rotateSecret(id)).rejects.toThrow(/encryptionKey/);
    await expect(endpoints.update(id, { headers: { a: 'b' } })).rejects.toThrow(/encryptionKey/);
  }
  await expect(keyless.endpoints.rotateSecret(id, { overlap: 0 })).rejects.toThrow(/encryptionKey/);
  expect(await keyless.endpoints.disable(id)).toMatchObject({ state: 'disabled' });
  await keyless.endpoints.enable(id);

  const { secret } = await fresh.endpoints.rotateSecret(id, { overlap: 0 });
  await fresh.work();
  expect(await deliver(fresh)).toMatchObject({ state: 'parked', error: { code: 'secret_unreadable' } });
  await fresh.endpoints.update(id, { headers: { 'x-token': TOKEN } });
  await deliver(fresh);
  expect(receiver.requests.map((request) => isSignedBy(secret, request))).toEqual([true]);
});
