import { getRequestListener } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { createHandler } from '../../src/server/index.ts';
import { buildDashboard } from '../dashboard/built.ts';
import { caller, listen, memoryClient, OPERATOR } from './http.ts';

const tokens = [{ token: OPERATOR }];

// As docs/http-api.md has them, each beside a route of the application's own that parses JSON.
const frameworks = {
  Express(client) {
    const app = express();
    app.use('/ops/queues', createHandler(client, { tokens }).node);
    app.use(express.json());
    app.post('/echo', (request, response) => response.json(request.body));
    return listen(app);
  },
  async Fastify(client) {
    const app = Fastify();
    const handler = createHandler(client, { tokens, basePath: '/ops/queues' });
    app.register(async (scope) => {
      scope.removeAllContentTypeParsers();
      scope.addContentTypeParser('*', (_request, _body, done) => done(null));
      scope.all('/ops/queues*', (request, reply) => handler.node(request.raw, reply.hijack().raw));
    });
    app.post('/echo', async (request) => request.body);
    onTestFinished(() => app.close());
    return { url: await app.listen({ port: 0, host: '127.0.0.1' }) };
  },
  Hono(client) {
    const app = new Hono();
    app.mount('/ops/queues', createHandler(client, { tokens }).fetch);
    app.post('/echo', async (context) => context.json(await context.req.json()));
    return listen(getRequestListener(app.fetch));
  },
};

beforeAll(buildDashboard);

test.each(Object.keys(frameworks))('it works under a path in %s', async (framework) => {
  const client = await memoryClient();
  const globals = [Request, Response];
  createHandler(client);
  expect([Request, Response]).toEqual(globals);

  const { url } = await frameworks[framework](client);
  const call = caller(`${url}/ops/queues`, OPERATOR);
  const { id } = (await call('POST', '/api/queues/a%2Fb/jobs', { data: { n: 1 } })).json;
  expect((await client.queue('a/b').get(id)).data).toEqual({ n: 1 });
  expect((await call('GET', '/api/queues/a%2Fb/jobs?state=dead')).json).toEqual({ jobs: [] });
  expect((await call('POST', '/api/queues/a/pause')).json).toEqual({ ok: true });
  expect((await call('POST', '/api/queues/a/jobs', '{"data":1234567890123456789}')).status).toBe(400);
  expect((await caller(url)('GET', '/ops/queues/api/health')).status).toBe(401);
  for (const path of ['', '/']) expect((await call('GET', path)).text).toContain('<title>verdictq</title>');
  expect((await caller(url)('POST', '/echo', { own: true })).json).toEqual({ own: true });
});

test('behind a body parser it says so, and does not take the body for empty', async () => {
  const client = await memoryClient();
  const { id } = await client.queue('mail').add({});
  const { url } = await listen(express().use(express.json()).use('/ops', createHandler(client).node));
  const { status, json } = await caller(url)('POST', `/ops/api/queues/mail/jobs/${id}/remove`, { dryRun: true });
  expect([status, json.error.message]).toEqual([500, expect.stringContaining('before any body parser')]);
  expect(await client.queue('mail').get(id)).toBeDefined();
});
