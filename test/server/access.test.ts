import { Hono } from 'hono';
import { describe, expect, test } from 'vitest';
import { notifications } from '../../src/delivery/notifications/index.ts';
import { createHandler } from '../../src/server/index.ts';
import { routes } from '../../src/server/table.ts';
import { deliver, recorder } from '../notifications/outbox.ts';
import { caller, memoryClient, OPERATOR, serve } from './http.ts';

const READER = 'reader-0123456789abcdef';
const filled = (path) => path.replace(/:\w+/g, 'x');

describe('with tokens', () => {
  const tokens = [
    { token: OPERATOR, name: 'on-call' },
    { token: READER, readOnly: true },
  ];

  test('every route refuses a missing or wrong token', async () => {
    const { url } = await serve(await memoryClient(), { tokens });
    for (const call of [caller(url), caller(url, `${OPERATOR}x`)]) {
      for (const { method, path } of routes) {
        const { status, headers } = await call(method, filled(path));
        expect([path, status, headers['www-authenticate']]).toEqual([path, 401, 'Bearer']);
      }
    }
  });

  test('a read-only token can read, and is refused by every route that is no GET', async () => {
    const call = caller((await serve(await memoryClient(), { tokens })).url, READER);
    for (const { method, path } of routes) {
      const { status } = await call(method, filled(path));
      expect([method, path, status === 403]).toEqual([method, path, method !== 'GET']);
    }
    expect((await call('GET', '/api/me')).json).toEqual({ namespace: 'shop', readOnly: true });
  });

  test('the liveness check and the OpenAPI document need none, and any host name will do', async () => {
    const { url, call } = await serve(await memoryClient(), { tokens });
    expect((await caller(url)('GET', '/healthz')).json).toEqual({ ok: true });
    expect((await caller(url)('GET', '/openapi.json')).status).toBe(200);
    expect((await call('GET', '/api/health', undefined, { host: 'queues.example' })).status).toBe(200);
  });

  test(`a job's history names the token, whoever the caller says it is`, async () => {
    const client = await memoryClient();
    const { id } = await client.queue('mail').add({});
    const { call } = await serve(client, { tokens });
    await call('POST', `/api/queues/mail/jobs/${id}/cancel`, { by: 'deploy script' });
    await call('POST', `/api/queues/mail/jobs/${id}/redrive`);
    const { actions } = await client.queue('mail').get(id);
    expect(actions.map(({ by }) => by)).toEqual(['deploy script via on-call', 'on-call']);
  });

  test.each([
    [[], /tokens is empty/],
    [[{ token: 'hunter2' }], /16 to 512/],
    [[{ token: undefined }], /16 to 512/],
    [[{ token: OPERATOR, tenant: undefined }], /tenant must be text/],
    [[{ token: OPERATOR, readonly: true }], /Did you mean 'readOnly'/],
    [[{ token: OPERATOR }, { token: OPERATOR, tenant: 'acme' }], /twice/],
  ])('%j is refused, and no token is repeated in the error', async (given, message) => {
    const client = await memoryClient();
    expect(() => createHandler(client, { tokens: given })).toThrow(message);
    expect(() => createHandler(client, { tokens: given })).not.toThrow(/hunter2|operator-/);
  });
});

test('authenticate grants what it answers, and an answer that could open every tenant is refused', async () => {
  const sessions = { a: { tenant: 'acme' }, broken: { tenant: undefined }, yes: true };
  const { call } = await serve(await memoryClient(), {
    authenticate: async ({ headers }) => sessions[headers.get('cookie')],
  });
  const as = (cookie, headers = {}) => call('GET', '/api/me', undefined, { cookie, ...headers });
  expect((await as('a')).json.tenant).toBe('acme');
  expect((await as('nobody')).status).toBe(401);
  expect((await as('broken')).status).toBe(500);
  expect((await as('yes')).status).toBe(500);
  expect((await as('a', { 'sec-fetch-site': 'cross-site' })).status).toBe(403);
});

describe('with no token', () => {
  test.each([
    [{ host: 'localhost:7878' }, 200],
    [{ host: '[::1]:7878' }, 200],
    [{ host: 'ops.example' }, 200],
    [{ host: 'rebound.example' }, 403],
    [{ host: 'localhost.example' }, 403],
    [{ host: '127.0.0.1.example' }, 403],
    [{ host: '0.0.0.0' }, 403],
    [{ 'x-forwarded-for': '203.0.113.7' }, 403],
    [{ 'sec-fetch-site': 'cross-site' }, 403],
    [{ 'sec-fetch-site': 'same-site' }, 403],
    [{ origin: 'http://127.0.0.1:1' }, 403],
    [{ origin: 'null' }, 403],
    [{ host: 'ops.example', origin: 'https://ops.example' }, 200],
  ])('a request with %j gets %i', async (headers, status) => {
    const client = await memoryClient();
    const { call } = await serve(client, { hosts: ['ops.example'] });
    expect((await call('GET', '/api/health', undefined, headers)).status).toBe(status);
    expect((await call('POST', '/api/queues/mail/pause', undefined, headers)).status).toBe(status);
    expect((await client.queue('mail').policy()).paused).toBe(status === 200);
  });

  test('a peer that is not on loopback is refused, whatever host it names', async () => {
    const { fetch } = new Hono().mount('/ops', createHandler(await memoryClient()).fetch);
    const from = (remoteAddress) =>
      fetch(new Request('http://localhost/ops/api/me'), { incoming: { socket: { remoteAddress } } });
    expect((await from('::ffff:127.0.0.1')).status).toBe(200);
    expect((await from('203.0.113.7')).status).toBe(403);
  });

  test('no answer may be shared with, framed by or cached for another origin', async () => {
    const { call } = await serve(await memoryClient());
    for (const [method, path] of [
      ['GET', '/api/health'],
      ['OPTIONS', '/api/health'],
      ['GET', '/nowhere'],
    ]) {
      const { headers } = await call(method, path);
      expect(Object.keys(headers).filter((name) => name.startsWith('access-control'))).toEqual([]);
      expect(headers).toMatchObject({
        'cache-control': 'no-store',
        'content-security-policy': `default-src 'none'; frame-ancestors 'none'`,
        'cross-origin-resource-policy': 'same-origin',
        'x-content-type-options': 'nosniff',
      });
    }
  });
});

test('an unsubscribe link needs no token, also on a server that was given no outbox', async () => {
  const client = await memoryClient();
  const { url } = await serve(client, { tokens: [{ token: OPERATOR }] });
  const pager = recorder();
  const notify = notifications(client, { channels: { pager }, unsubscribeUrl: `${url}/unsubscribe` });
  await notify.work();
  await deliver(notify);
  const body = new URLSearchParams('List-Unsubscribe=One-Click');
  expect((await fetch(pager.sent[0].unsubscribeUrl, { method: 'POST', body })).status).toBe(200);
  expect(await deliver(notify)).toMatchObject([{ state: 'suppressed' }]);
});
