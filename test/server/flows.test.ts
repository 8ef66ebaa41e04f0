import { request } from 'undici';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { contextOf } from '../../src/client/internals.ts';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { createHandler } from '../../src/server/index.ts';
import { recordingLogger } from '../support/clients.ts';
import { caller, memoryClient, OPERATOR, serve } from './http.ts';

const QUEUE = '/api/queues/orders';

async function open(options = {}) {
  const logger = recordingLogger();
  const client = await memoryClient({ logger });
  return { client, logger, queue: client.queue('orders'), ...(await serve(client, options)) };
}

const eventsOf = (text) =>
  [...text.matchAll(/^event: (.*)\ndata: (.*)\n\n/gm)].map(([, event, data]) => ({ event, ...JSON.parse(data) }));

/** Starts to watch a job. `text` grows as events come. */
async function watch(url, id) {
  const { body, headers } = await request(`${url}${QUEUE}/jobs/${id}/watch`);
  const stream = { headers, text: '', leave: () => body.destroy() };
  body.setEncoding('utf8').on('data', (text) => (stream.text += text));
  return Object.assign(stream, { ended: new Promise((end) => body.on('close', end).on('error', end)) });
}

test('a job is replaced, found, updated and cancelled by its name', async () => {
  const { queue, call } = await open();
  const job = { data: 1, unique: 'u', idempotencyKey: 'k', delay: '1h', backoff: ['1s', 5000] };
  const { id } = (await call('POST', `${QUEUE}/jobs`, job)).json;
  await queue.add('another');
  const again = { data: 2, unique: 'u', ifExists: 'replace', delay: '2h' };
  expect((await call('POST', `${QUEUE}/jobs`, again)).json).toEqual({ id, added: false, replaced: true });
  for (const query of ['unique=u', 'idempotencyKey=k'])
    expect((await call('GET', `${QUEUE}/jobs?${query}`)).json.jobs).toMatchObject([{ id, data: 2, attemptsLeft: 10 }]);

  const runAt = '2100-01-01T00:00:00.000Z';
  await call('POST', `${QUEUE}/jobs/${id}/update`, { changes: { runAt, data: null }, by: 'ada' });
  await call('POST', `${QUEUE}/jobs/${id}/update`, { changes: { data: 3 }, dryRun: true });
  const actions = [{ action: 'update', by: 'ada via HTTP API' }];
  expect((await call('GET', `${QUEUE}/jobs/${id}`)).json).toMatchObject({ runAt, data: null, actions });
  const filter = { unique: 'u' };
  expect((await call('POST', `${QUEUE}/update`, { filter, changes: { delay: 0 } })).json.count).toBe(1);
  expect((await queue.get(id)).state).toBe('ready');
  await call('POST', `${QUEUE}/cancel`, { filter });
  expect(await queue.counts()).toMatchObject({ cancelled: 1, ready: 1 });
});

test(`an update passes the queue's schema, and cannot write a delivery's data`, async () => {
  const client = await memoryClient();
  const queue = client.queue('orders', { schema: z.object({ to: z.string() }) });
  const { call } = await serve(client, { queues: [queue] });
  const { id } = await queue.add({ to: 'ada' });
  expect((await call('POST', `${QUEUE}/jobs/${id}/update`, { changes: { data: {} } })).status).toBe(400);

  const delivery = await webhooks(client).send({ url: 'http://127.0.0.1:1/', secret: false, delay: '1h' });
  const update = async (path, body) => (await call('POST', `/api/queues/${path}/update`, body)).status;
  expect(await update(`webhooks/jobs/${delivery.id}`, { changes: { data: {} } })).toBe(403);
  for (const name of ['webhooks', 'notifications', 'notification-audiences'])
    expect(await update(name, { filter: { all: true }, changes: { data: null } })).toBe(403);
  expect(await update(`webhooks/jobs/${delivery.id}`, { changes: { delay: 0 } })).toBe(200);
});

test('a flow is added, related, watched and sent its value', async () => {
  const { client, queue, call, url } = await open();
  const parts = client.queue('parts', { followUp: { dead: 'refunds' }, keepCount: { dead: 5 } });
  const { id: part } = await parts.add({});
  const job = { after: [{ queue: 'parts', id: part }], ifFailed: 'cancel', idempotencyKey: 'k' };
  const { id } = (await call('POST', `${QUEUE}/jobs`, job)).json;
  expect((await call('GET', `${QUEUE}/jobs/${id}/relations`)).json).toEqual({
    waitsFor: [{ kind: 'after', count: 1, jobs: [{ queue: 'parts', id: part, state: 'ready' }] }],
    waitedForBy: [],
  });

  const stream = await watch(url, id);
  expect(stream.headers['content-type']).toBe('text/event-stream');
  await expect.poll(() => eventsOf(stream.text)).toMatchObject([{ event: 'job', waitingFor: { kind: 'after' } }]);
  await parts.work(() => {});
  await queue.work((running) => {
    running.log('asked');
    return running.receive('approval');
  });
  await expect.poll(() => eventsOf(stream.text).at(-1).waitingFor).toEqual({ kind: 'receive', name: 'approval' });
  const sent = await call('POST', `${QUEUE}/send`, { idempotencyKey: 'k', name: 'approval', value: 'two\n\nlines' });
  expect(sent.json).toEqual({ id, accepted: true });
  await stream.ended;
  const runs = [{ log: ['asked'] }, { log: ['asked'] }];
  expect(eventsOf(stream.text).at(-1)).toMatchObject({ state: 'succeeded', result: 'two\n\nlines', runs });
  expect((await call('POST', `${QUEUE}/jobs/${id}/send`, { name: 'approval' })).json).toEqual({ id, accepted: false });
  expect((await call('GET', '/api/queues/parts/policy')).json).toMatchObject({
    followUp: { dead: 'refunds' },
    keepCount: { dead: 5 },
  });
});

test('a watch stops when its caller leaves, by a socket, by a cancelled body or by asking with HEAD', async () => {
  const { client, queue, url, call, logger } = await open();
  const { id } = await queue.add({});
  const listeners = () => contextOf(client).events.listenerCount('settled');
  const others = listeners();
  const watchers = () => listeners() - others;
  const stream = await watch(url, id);
  expect(watchers()).toBe(1);
  stream.leave();
  await expect.poll(watchers).toBe(0);

  const response = await createHandler(client).fetch(new Request(`http://localhost${QUEUE}/jobs/${id}/watch`));
  const reader = response.body.getReader();
  await reader.read();
  expect(watchers()).toBe(1);
  await reader.cancel();
  await expect.poll(watchers).toBe(0);

  expect((await call('HEAD', `${QUEUE}/jobs/${id}/watch`)).status).toBe(200);
  await expect.poll(watchers).toBe(0);
  expect(logger.entries).toEqual([]);
});

test('a watch that is silent sends a comment every 15 s', async ({ onTestFinished }) => {
  const { client, queue } = await open();
  const { id } = await queue.add({});
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const response = await createHandler(client).fetch(new Request(`http://localhost${QUEUE}/jobs/${id}/watch`));
  const reader = response.body.getReader();
  await reader.read();
  vi.advanceTimersByTime(15_000);
  expect(String((await reader.read()).value)).toBe(':\n\n');
  await reader.cancel();
  expect(vi.getTimerCount()).toBe(0);
});

test.each([
  ['NOT_FOUND', ({ queue, id }) => queue.remove(id)],
  ['CLOSED', ({ client }) => client.close()],
])('a watch that cannot reach a final state ends with %s', async (code, act) => {
  const server = await open();
  const { id } = await server.queue.add({});
  const stream = await watch(server.url, id);
  await act({ ...server, id });
  await stream.ended;
  expect(eventsOf(stream.text).at(-1)).toMatchObject({ event: 'error', error: { code } });
});

test('a watch ends at its timeout, and bad requests have their status', async () => {
  const { queue, call } = await open();
  const { id } = await queue.add({});
  for (const timeout of ['50ms', 50])
    expect((await call('GET', `${QUEUE}/jobs/${id}/watch?timeout=${timeout}`)).text).toContain('"code":"TIMEOUT"');
  const answers = await Promise.all([
    call('GET', `${QUEUE}/jobs/x/watch`),
    call('GET', `${QUEUE}/jobs/${id}/watch?timeout=soon`),
    call('POST', `${QUEUE}/send`, { name: 'approval' }),
    call('POST', `${QUEUE}/jobs/${id}/update`, { changes: {} }),
    call('POST', `${QUEUE}/jobs`, { after: ['x'] }),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([404, 400, 400, 400, 404]);
});

test(`a read-only token can neither update nor send, and a tenant's gets no log of a run under way`, async () => {
  const tokens = [
    { token: OPERATOR, readOnly: true },
    { token: 'acme-0123456789abcdef', tenant: 'acme' },
  ];
  const { queue, call, url } = await open({ tokens });
  const { id } = await queue.add({}, { tenant: 'acme' });
  for (const path of ['update', 'send', `jobs/${id}/update`, `jobs/${id}/send`])
    expect((await call('POST', `${QUEUE}/${path}`, {})).status).toBe(403);

  const worker = await queue.work(async (job) => {
    job.log('relay-7');
    await new Promise((done) => job.signal.addEventListener('abort', done));
  });
  await expect.poll(async () => (await call('GET', `${QUEUE}/jobs/${id}`)).json.currentLog).toEqual(['relay-7']);
  const { text } = await caller(url, tokens[1].token)('GET', `${QUEUE}/jobs/${id}/watch?timeout=1s`);
  await worker.stop({ grace: 0 });
  expect([text.includes('"running"'), text.includes('relay-7')]).toEqual([true, false]);
});
