import { Readable } from 'node:stream';
import { Validator } from '@seriousme/openapi-schema-validator';
import { Webhook } from 'standardwebhooks';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { notifications } from '../../src/delivery/notifications/index.ts';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { Undeliverable } from '../../src/index.ts';
import { routes } from '../../src/server/table.ts';
import { recorder } from '../notifications/outbox.ts';
import { many, recordingLogger } from '../support/clients.ts';
import { LOOPBACK, startReceiver } from '../support/receiver.ts';
import { memoryClient, serve } from './http.ts';

const JOBS = '/api/queues/mail/jobs';

async function open(options = {}) {
  const client = await memoryClient();
  return { client, queue: client.queue('mail'), ...(await serve(client, options)) };
}

describe('jobs', () => {
  test('a job is added once, waited for, and read with its result', async () => {
    const { queue, call } = await open();
    const job = { data: { to: 'ada' }, key: 'eu', idempotencyKey: 'welcome' };
    const { id } = (await call('POST', JOBS, job)).json;
    expect((await call('POST', JOBS, job)).json).toEqual({ id, added: false });
    expect((await call('GET', `${JOBS}/${id}?wait=20ms`)).json.state).toBe('ready');
    expect((await call('GET', `${JOBS}/${id}?wait=20`)).json.state).toBe('ready');
    const waiting = call('GET', `${JOBS}/${id}?wait=30s`);
    await queue.work(({ data }) => `sent to ${data.to}`);
    expect((await waiting).json).toMatchObject({ state: 'succeeded', key: 'eu', result: 'sent to ada' });
  });

  test('a search takes several states and goes page by page', async () => {
    const { queue, call } = await open();
    const jobs = many(5, (n) => (n === 0 ? { delay: '1h' } : {}));
    const ids = (await call('POST', '/api/queues/mail/batch', { jobs })).json.jobs.map(({ id }) => id);
    await queue.cancel(ids[1]);
    const search = `${JOBS}?state=ready&state=scheduled&limit=3`;
    const first = (await call('GET', search)).json;
    const second = (await call('GET', `${search}&cursor=${first.cursor}`)).json;
    expect([...first.jobs, ...second.jobs].map(({ id }) => id)).toEqual(ids.toSpliced(1, 1));
    expect(second.cursor).toBeUndefined();
  });

  test(`a queue's schema guards adds when its handle is given, and a batch is then all or nothing`, async () => {
    const client = await memoryClient();
    const queue = client.queue('mail', { schema: z.object({ to: z.string() }) });
    const { call } = await serve(client, { queues: [queue] });
    const { status, json } = await call('POST', '/api/queues/mail/batch', {
      jobs: [{ data: { to: 'ada' } }, { data: {} }],
    });
    expect([status, json.error.message]).toEqual([400, expect.stringContaining('jobs[1].data.to')]);
    expect((await queue.counts()).ready).toBe(0);
  });

  test('any character may be in a name', async () => {
    const { client, call } = await open();
    const name = 'a/b c?d#e%2F ü';
    const { id } = (await call('POST', `/api/queues/${encodeURIComponent(name)}/jobs`, { data: 1 })).json;
    expect((await client.queue(name).get(id)).data).toBe(1);
  });

  test.each(['webhooks'])('no job can be forged in %s', async (name) => {
    const { call } = await open();
    expect((await call('POST', `/api/queues/${name}/jobs`, {})).status).toBe(403);
    expect((await call('POST', `/api/queues/${name}/batch`, { jobs: [{}] })).status).toBe(403);
    expect((await call('PUT', `/api/queues/${name}/schedules/s`, { every: '1s' })).status).toBe(403);
  });

  test('a failure group is released by its fingerprint, after a dry run and at a rate', async () => {
    const { queue, call } = await open();
    const [{ id }] = await queue.addMany(many(4));
    const worker = await queue.work(() => Promise.reject(new Undeliverable('No host', { code: 'no_host' })));
    await worker.idle();
    await worker.stop();
    const refused = await call('POST', `${JOBS}/${id}/redrive`);
    expect([refused.status, refused.json.error.code]).toEqual([409, 'PARKED']);

    const filter = { fingerprint: (await call('GET', '/api/health')).json.failures[0].fingerprint };
    const release = async (body) => (await call('POST', '/api/queues/mail/release', { filter, ...body })).json;
    expect(await release({ dryRun: true })).toEqual({ count: 4, skipped: 0 });
    expect(await release({ limit: 3, rate: { limit: 1, per: '1h' } })).toEqual({ count: 3, skipped: 0 });
    expect((await call('GET', '/api/queues/mail/counts')).json).toMatchObject({ ready: 1, scheduled: 2, parked: 1 });
  });

  test('pauses and limits reach the queue and the lane that is named', async () => {
    const { queue, call } = await open();
    const lane = { tenant: 'acme', key: 'eu' };
    await call('PUT', '/api/queues/mail/override', { limits: { maxRunning: 3 } });
    await call('PUT', '/api/queues/mail/lane/override', { ...lane, limits: { rate: { limit: 2, per: '1s' } } });
    await call('POST', '/api/queues/mail/lane/pause', lane);
    expect(await queue.policy()).toMatchObject({ maxRunning: 3, paused: false });
    expect(await queue.lane(lane).policy()).toMatchObject({ paused: true, rate: { limit: 2, per: 1000 } });
    await call('PUT', '/api/queues/mail/override', { limits: null });
    expect((await queue.policy()).override).toBeUndefined();
  });

  test('a tenant is paused, limited and listed as a whole', async () => {
    const { queue, call } = await open();
    await queue.addMany(['eu', 'us'].map((key) => ({ tenant: 'acme', key })));
    await call('PUT', '/api/queues/mail/override', { limits: { perTenant: { maxRunning: 3 } } });
    const limits = { rate: { limit: 2, per: '1s' } };
    await call('PUT', '/api/queues/mail/tenant/override', { tenant: 'acme', limits });
    await call('POST', '/api/queues/mail/tenant/pause', { tenant: 'acme' });
    const policy = await call('GET', '/api/queues/mail/tenant/policy?tenant=acme');
    expect(policy.json).toMatchObject({ paused: true, maxRunning: 3, rate: { limit: 2, per: 1000 } });
    const listed = async () => (await call('GET', '/api/queues/mail/tenants')).json.tenants;
    expect(await listed()).toMatchObject([{ tenant: 'acme', ready: 2, closed: 'paused' }]);
    await call('POST', '/api/queues/mail/tenant/resume', { tenant: 'acme' });
    expect((await listed())[0].closed).toBeUndefined();
    expect((await call('POST', '/api/queues/mail/tenant/pause', {})).status).toBe(400);
  });
});

describe('numbers', () => {
  test('a 19-digit integer in a published webhook reaches the receiver unchanged, and signed', async () => {
    const client = await memoryClient();
    const hooks = webhooks(client, { allow: LOOPBACK });
    await hooks.work();
    const { call } = await serve(client, { webhooks: hooks });
    const { url, requests } = await startReceiver();
    const { secret } = (await call('POST', '/api/webhooks/endpoints', { url })).json;
    const data = '{"id":1234567890123456789,"all":[9223372036854775807,1.10,{"data":"},\\""}]}';

    await call('POST', '/api/webhooks/events', `{"data": ${data}, "type": "order.paid"}`);
    await expect.poll(() => requests.length).toBe(1);
    await call('POST', '/api/webhooks/calls', `{"url": "${url}", "secret": "${secret}", "body": ${data}}`);
    await expect.poll(() => requests.length).toBe(2);

    expect(requests[0].body).toContain(`"data":${data}`);
    expect(requests[1].body).toBe(data);
    for (const { body, headers } of requests) new Webhook(secret).verify(body, headers);
  });

  test('the webhook routes have the options and defaults of the library', async () => {
    const { client, call } = await open();
    const url = 'http://127.0.0.1:1/';
    const endpoint = (await call('POST', '/api/webhooks/endpoints', { url, events: ['order.*'] })).json;
    const reset = await call('PATCH', `/api/webhooks/endpoints/${endpoint.id}`, { events: null });
    expect(reset.json.events).toEqual(['*']);

    await call('POST', '/api/webhooks/events', { type: 'user.created', maxAttempts: 2 });
    await call('POST', '/api/webhooks/calls', { url, secret: false, method: 'HEAD', group: 'checks' });
    expect((await client.queue('webhooks').list()).jobs).toMatchObject([
      { maxAttempts: 2, data: { body: expect.stringContaining('"data":{}') } },
      { group: 'checks', data: { method: 'HEAD' } },
    ]);
  });

  test.each(['9007199254740993', '-1234567890123456789', '9007199254740993.0', '1234567890123456789e0', '1e999'])(
    '%s in job data is refused with its path',
    async (number) => {
      const { queue, call } = await open();
      const { status, json } = await call('POST', JOBS, `{"data": {"rows": [0, {"id": ${number}}]}}`);
      expect([status, json.error.message]).toEqual([
        400,
        expect.stringMatching(/^data\.rows\[1\]\.id is a number too large/),
      ]);
      expect((await queue.counts()).ready).toBe(0);
    },
  );

  test('what JavaScript can hold is stored as it came', async () => {
    const { queue, call } = await open();
    const data =
      '{"a":9007199254740991,"b":[6.02e+23,100000000000000000000],"c":"1234567890123456789","__proto__":{"d":0.1}}';
    const { id } = (await call('POST', JOBS, `{"data":${data}}`)).json;
    expect(JSON.stringify((await queue.get(id)).data)).toBe(data);
  });
});

describe('bad requests', () => {
  const deep = `{"data":${'['.repeat(50_000)}${']'.repeat(50_000)}}`;
  test.each([
    ['broken JSON', 'POST', JOBS, '{"data": hunter2}', 400, /^The body is not valid JSON( at position \d+)?\.$/],
    ['broken UTF-8', 'POST', JOBS, Buffer.from([0x22, 0xff, 0x22]), 400, /UTF-8/],
    ['a body that is no object', 'POST', JOBS, '[]', 400, /must be an object/],
    ['a mistyped option', 'POST', JOBS, { dealy: '1s' }, 400, /Did you mean 'delay'/],
    ['a value out of range', 'POST', JOBS, { priority: 101 }, 400, /priority must be a whole number from -100/],
    ['too long a batch', 'POST', '/api/queues/mail/batch', { jobs: Array(500_000).fill({}) }, 400, /at most 10000/],
    ['deep nesting', 'POST', JOBS, deep, 413, /nested/],
    ['large data', 'POST', JOBS, { data: 'x'.repeat(600_000) }, 413, /512 KiB/],
    ['an option in the query of a POST', 'POST', '/api/queues/mail/remove?dryRun=true', {}, 400, /takes no query/],
    ['a filter that names nothing', 'POST', '/api/queues/mail/remove', { filter: {}, tenant: 'a' }, 400, /all: true/],
    ['an empty tenant', 'GET', `${JOBS}?tenant=`, undefined, 400, /tenant must be text/],
    ['a mistyped filter', 'GET', `${JOBS}?stat=dead`, undefined, 400, /Did you mean 'state'/],
    ['too long a wait', 'GET', `${JOBS}/x?wait=2m`, undefined, 400, /at most '60s'/],
    ['an unknown id', 'GET', `${JOBS}/x`, undefined, 404, /has no job/],
    ['an unknown path', 'GET', '/api/jobs', undefined, 404, /openapi\.json/],
    ['the wrong method', 'GET', '/api/queues/mail/pause', undefined, 405, /takes POST/],
  ])('%s', async (_, method, path, body, status, message) => {
    const answer = await (await open()).call(method, path, body);
    expect([answer.status, answer.json.error.message]).toEqual([status, expect.stringMatching(message)]);
  });

  test('a body must say that it is JSON', async () => {
    const { call } = await open();
    expect((await call('POST', JOBS, '{}', { 'content-type': 'text/plain' })).status).toBe(415);
  });

  test('a body is limited, whether or not it states its length', async () => {
    const { call } = await open({ maxBodyBytes: 1000 });
    const sized = (bytes) => `{"data":"${'x'.repeat(bytes - 11)}"}`;
    for (const send of [(body) => body, (body) => Readable.from([body.slice(0, 600), body.slice(600)])]) {
      expect((await call('POST', JOBS, send(sized(1000)))).status).toBe(200);
      expect((await call('POST', JOBS, send(sized(1001)))).json.error.code).toBe('TOO_LARGE');
    }
  });

  test('an unexpected error goes to the logger and not to the caller', async () => {
    const logger = recordingLogger();
    const { call } = await serve(await memoryClient({ logger }), {
      authenticate: () => Promise.reject(new Error('hunter2')),
    });
    const { status, text } = await call('GET', '/api/me');
    expect([status, text.includes('hunter2')]).toEqual([500, false]);
    expect(logger.entries).toMatchObject([{ level: 'error', err: { message: 'hunter2' } }]);
  });
});

test('/metrics is Prometheus text, and /healthz fails once the store is out of reach', async () => {
  const { client, queue, call } = await open();
  await queue.add({});
  const { headers, text } = await call('GET', '/metrics');
  expect(headers['content-type']).toMatch(/^text\/plain; version=0\.0\.4/);
  expect(text).toMatch(/^verdictq_jobs\{queue="mail",state="ready".*\} 1$/m);
  await client.close();
  expect((await call('GET', '/healthz')).status).toBe(503);
});

test('a notification is tried as often as its maxAttempts says', async () => {
  const client = await memoryClient();
  const pager = recorder(() => {
    throw new Error('busy');
  });
  const notify = notifications(client, { channels: { pager } });
  const { call } = await serve(client, { notifications: notify });
  const { json } = await call('POST', '/api/notifications', { topic: 'news', to: ['ada'], maxAttempts: 1 });
  await notify.work();
  const delivery = await notify.deliveries.wait(json.deliveries[0], { timeout: '20s' });
  expect(delivery).toMatchObject({ state: 'dead', attempts: 1 });
});

test('the OpenAPI document is valid, and has every route under an id of its own', async () => {
  const { json: document } = await (await open()).call('GET', '/openapi.json');
  expect(await new Validator().validate(document)).toEqual({ valid: true });
  const ids = Object.values(document.paths).flatMap((path) =>
    Object.values(path).map(({ operationId }) => operationId),
  );
  expect(ids.toSorted()).toEqual([...new Set(routes.map(({ id }) => id))].toSorted());
  const { get, post } = document.paths['/api/queues/{queue}/jobs'];
  expect(get.parameters.find(({ name }) => name === 'state').schema.items.enum).toContain('parked');
  expect(get.parameters.filter(({ required }) => required).map(({ name }) => name)).toEqual(['queue']);
  expect(document.paths['/api/queues/{queue}/batch'].post.requestBody.required).toBe(true);
  expect(post.requestBody.content['application/json'].schema.properties.runAt.format).toBe('date-time');
  expect(document.components.schemas.Job.properties).toMatchObject({
    runs: { items: { $ref: '#/components/schemas/Run' } },
    error: { $ref: '#/components/schemas/JobError' },
    finishedAt: { type: 'string', format: 'date-time' },
  });
});
