import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { certificate } from '../support/certificate.ts';
import { latch } from '../support/clients.ts';
import { startReceiver, startSocketServer } from '../support/receiver.ts';
import { deliver, IN_MEMORY, isSignedBy, newSecret, openHooks } from './outbox.ts';

/** One attempt at one delivery. */
async function attempt(url, options = {}, settings = {}) {
  const hooks = await openHooks(IN_MEMORY, { maxAttempts: 1, ...options });
  const { id } = await hooks.endpoints.create({ url, ...settings });
  await hooks.work();
  const job = await deliver(hooks);
  const [{ verdict, sent, error, detail }] = job.runs;
  return { verdict, sent, code: error?.code, attempts: job.attempts, detail, endpoint: await hooks.endpoints.get(id) };
}

const toLoopback = () => ['127.0.0.1'];
const NEVER_SENT = { verdict: 'transient', sent: 'no', attempts: 1 };
const MAYBE_SENT = { verdict: 'transient', sent: 'maybe', attempts: 1 };

describe('an answer', () => {
  test.for([
    ...[200, 202, 204, 299].map((status) => [status, 'succeeded']),
    ...[400, 410, 413, 415, 422].map((status) => [status, 'permanent']),
    ...[301, 307, 401, 403, 404, 408, 429, 500, 503].map((status) => [status, 'transient']),
  ])('of %i is %s', async ([status, verdict]) => {
    const receiver = await startReceiver(() => ({ status, headers: { location: '/elsewhere' } }));
    expect(await attempt(receiver.url)).toMatchObject({
      verdict,
      sent: 'yes',
      attempts: 1,
      code: verdict === 'succeeded' ? undefined : `http_${status}`,
      detail: { status, duration: expect.any(Number) },
      endpoint: { state: status === 410 ? 'disabled' : 'enabled' },
    });
    expect(receiver.requests).toHaveLength(1);
  });

  test.for([
    [409, { 409: 'succeeded' }, 'succeeded', 'enabled'],
    [404, { '4xx': 'permanent' }, 'permanent', 'enabled'],
    [429, { '4xx': 'permanent', 429: 'transient' }, 'transient', 'enabled'],
    [401, { 401: 'undeliverable' }, 'undeliverable', 'enabled'],
    [202, { 202: 'transient' }, 'transient', 'enabled'],
    [410, { 410: 'permanent' }, 'permanent', 'enabled'],
    [410, { '4xx': 'permanent' }, 'permanent', 'disabled'],
  ])('of %i under %j is %s, and leaves the endpoint %s', async ([status, verdicts, verdict, state]) => {
    const receiver = await startReceiver(() => status);
    expect(await attempt(receiver.url, {}, { verdicts })).toMatchObject({ verdict, attempts: 1, endpoint: { state } });
  });

  test('of 103 is not the answer', async () => {
    const receiver = await startReceiver((_, response) => {
      response.writeEarlyHints({ link: '</a>; rel=preload' });
      return { status: 422, body: 'no such invoice' };
    });
    expect((await attempt(receiver.url)).detail).toMatchObject({ status: 422, response: 'no such invoice' });
  });

  test('that never ends is cut off, and its start is kept', async () => {
    const cut = latch();
    const receiver = await startReceiver((_, response) => {
      let written = 0;
      const pour = () => {
        do written += 65_536;
        while (response.write('x'.repeat(65_536)) && written < 2 ** 28);
      };
      response.on('drain', () => written < 2 ** 28 && pour()).on('close', () => cut.open(written));
      pour();
    });
    const { verdict, detail } = await attempt(receiver.url);
    expect({ verdict, ...detail }).toMatchObject({ verdict: 'succeeded', response: 'x'.repeat(1024), truncated: true });
    // What the kernel's buffers take, and no more.
    expect(await cut.opened).toBeLessThan(2 ** 25);
  });

  test.for(['10m', '900ms'])(
    'that drips is cut off and judged by its status, with a timeout of %s',
    async (timeout) => {
      const cut = latch();
      const receiver = await startReceiver((_, response) => {
        response.write('.');
        const drip = setInterval(() => response.write('.'), 20);
        response.on('close', () => cut.open(clearInterval(drip)));
      });
      expect(await attempt(receiver.url, { timeout })).toMatchObject({
        verdict: 'succeeded',
        detail: { truncated: true },
      });
      await cut.opened;
    },
  );

  test('in binary is kept as a little printable text', async () => {
    const body = Buffer.concat([Buffer.from('\0\x1b[2J'), randomBytes(200_000)]);
    const receiver = await startReceiver(() => ({ status: 500, body }));
    const { detail } = await attempt(receiver.url);
    expect(detail).toMatchObject({ status: 500, truncated: true });
    expect(detail.response).toHaveLength(1024);
    expect(detail.response.slice(0, 5)).toBe('\uFFFD\uFFFD[2J');
  });

  test('that breaks off after its status stands', async () => {
    const { url } = await startSocketServer((socket) =>
      socket.once('data', () => socket.end('HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nhalf')),
    );
    expect(await attempt(url)).toMatchObject({ verdict: 'succeeded', detail: { response: 'half', truncated: true } });
  });
});

describe('nothing was sent', () => {
  test('if DNS fails', async () => {
    const lookup = () => Promise.reject(Object.assign(new Error('getaddrinfo ENOTFOUND'), { code: 'ENOTFOUND' }));
    expect(await attempt('http://hooks.test', { lookup })).toMatchObject({ ...NEVER_SENT, code: 'ENOTFOUND' });
  });

  test('if the connection is refused', async () => {
    const { url, close } = await startReceiver();
    await close();
    expect(await attempt(url)).toMatchObject({ ...NEVER_SENT, code: 'ECONNREFUSED' });
  });

  test.for([{ connectTimeout: 100 }, { timeout: 100 }])('if the handshake outlasts %j', async (options) => {
    const { port } = await startSocketServer(() => {});
    expect(await attempt(`https://127.0.0.1:${port}`, options)).toMatchObject({
      ...NEVER_SENT,
      code: 'connect_timeout',
    });
  });

  test('if the connection is reset during the handshake', async () => {
    const { port } = await startSocketServer((socket) => socket.once('data', () => socket.resetAndDestroy()));
    expect(await attempt(`https://127.0.0.1:${port}`)).toMatchObject({ ...NEVER_SENT, code: 'ECONNRESET' });
  });

  test('if the certificate is not trusted or names another host', async () => {
    const tls = certificate('hooks.test');
    const { port, requests } = await startReceiver(() => 200, tls);
    const trusting = { lookup: toLoopback, ca: tls.cert };
    const [url, other] = [`https://hooks.test:${port}`, `https://other.test:${port}`];
    expect(await attempt(url, { lookup: toLoopback })).toMatchObject({
      ...NEVER_SENT,
      code: 'DEPTH_ZERO_SELF_SIGNED_CERT',
    });
    expect(await attempt(other, trusting)).toMatchObject({ ...NEVER_SENT, code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
    expect(requests).toEqual([]);
    expect(await attempt(url, trusting)).toMatchObject({ verdict: 'succeeded' });
  });

  test('and nothing is, if the connection opens after the timeout', async () => {
    const receiver = await startReceiver();
    const answer = latch();
    const options = { timeout: 50, lookup: () => answer.opened };
    expect(await attempt(`http://hooks.test:${receiver.port}`, options)).toMatchObject(NEVER_SENT);
    answer.open(toLoopback());
    await expect.poll(() => receiver.connections() > 0 && receiver.sockets.size === 0).toBe(true);
    expect(receiver.requests).toEqual([]);
  });
});

describe('it may have been sent', () => {
  test.for([
    ['ECONNRESET', (socket) => socket.resetAndDestroy()],
    ['connection_closed', (socket) => socket.end()],
    ['bad_response', (socket) => socket.end('220 mail.test ESMTP\r\n')],
    ['bad_response', (socket) => socket.write(`HTTP/1.1 200 OK\r\nx: ${'y'.repeat(100_000)}`)],
  ])('after %s', async ([code, react]) => {
    const { url } = await startSocketServer((socket) => socket.once('data', () => react(socket)));
    expect(await attempt(url)).toMatchObject({ ...MAYBE_SENT, code });
  });

  test('after a timeout, which a dripping head does not put off', async () => {
    const { url } = await startSocketServer((socket) =>
      socket.once('data', () => {
        socket.write('HTTP/1.1 200 OK\r\nx: ');
        const drip = setInterval(() => socket.write('y'), 20);
        socket.on('close', () => clearInterval(drip));
      }),
    );
    expect(await attempt(url, { timeout: '1s' })).toMatchObject({ ...MAYBE_SENT, code: 'timeout' });
  });
});

describe('a private address', () => {
  const BLOCKED = { verdict: 'undeliverable', sent: 'no', attempts: 0, code: 'address_blocked' };

  test.for(['127.0.0.1', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]', 'hooks.test'])(
    'as %s is never connected to',
    async (host) => {
      const { port, connections } = await startReceiver();
      expect(await attempt(`http://${host}:${port}`, { allow: undefined, lookup: toLoopback })).toMatchObject(BLOCKED);
      expect(connections()).toBe(0);
    },
  );

  test('is looked up once for each connection, which goes to what was checked', async () => {
    const receiver = await startReceiver();
    const lookups = [];
    const lookup = (hostname) => {
      lookups.push(hostname);
      return toLoopback();
    };
    expect(await attempt(`http://hooks.test:${receiver.port}`, { lookup })).toMatchObject({ verdict: 'succeeded' });
    expect(lookups).toEqual(['hooks.test']);
    expect(await attempt(`http://hooks.test:${receiver.port}`, { lookup, allow: ['127.0.0.2'] })).toMatchObject(
      BLOCKED,
    );
    expect(receiver.connections()).toBe(1);
  });

  test(`from the system's resolver is blocked, or reached if allowed`, async () => {
    const { port } = await startReceiver();
    expect(await attempt(`http://localhost:${port}`, { allow: [] })).toMatchObject(BLOCKED);
    expect(await attempt(`http://localhost:${port}`, { allow: ['127.0.0.1'] })).toMatchObject({ verdict: 'succeeded' });
  });
});

describe('a run that this side ends', () => {
  test('by a cancel closes the socket, and does not count against the endpoint', async () => {
    const hooks = await openHooks(IN_MEMORY);
    const closed = latch();
    const receiver = await startReceiver((_, response) => void response.on('close', closed.open));
    const { id } = await hooks.endpoints.create({ url: receiver.url });
    const [delivery] = (await hooks.publish({ type: 'a' })).deliveries;
    await hooks.work();
    await expect.poll(() => receiver.requests.length).toBe(1);
    await hooks.deliveries.cancel(delivery);
    expect(await hooks.deliveries.wait(delivery)).toMatchObject({ state: 'cancelled', sent: 'maybe' });
    await closed.opened;
    expect((await hooks.endpoints.get(id)).failingSince).toBeUndefined();
  });

  test('by a shutdown says how far it got, and closing the client ends every socket', async () => {
    const hooks = await openHooks(IN_MEMORY);
    const [idle, hanging] = [await startReceiver(), await startReceiver(() => {})];
    const mute = await startSocketServer((socket) => socket.resume());
    const ids = [];
    for (const url of [idle.url, hanging.url, `https://127.0.0.1:${mute.port}`])
      ids.push((await hooks.send({ url, secret: false })).id);
    const worker = await hooks.work();
    await hooks.deliveries.wait(ids[0]);
    await expect.poll(() => [hanging.requests.length, mute.sockets.size]).toEqual([1, 1]);
    await worker.stop({ grace: 0 });
    const runs = await Promise.all(ids.slice(1).map(async (id) => (await hooks.deliveries.get(id)).runs));
    expect(runs).toMatchObject([[{ verdict: 'interrupted', sent: 'maybe' }], [{ verdict: 'interrupted', sent: 'no' }]]);
    await hooks.client.close();
    // Sooner than the connect timeout would end the handshake.
    const open = () => [idle, hanging, mute].map(({ sockets }) => sockets.size);
    await expect.poll(open, { timeout: 5000 }).toEqual([0, 0, 0]);
  });
});

test.for([
  ['bytes', { body: Uint8Array.of(0, 255, 128) }, Buffer.of(0, 255, 128), 'application/octet-stream'],
  ['a value', { body: { a: [1] } }, Buffer.from('{"a":[1]}'), 'application/json'],
  ['a form', { body: 'a=1', headers: { 'Content-Type': 'text/x-form' } }, Buffer.from('a=1'), 'text/x-form'],
  ['no body', { method: 'GET' }, Buffer.alloc(0), undefined],
])('send carries %s, signed or not', async ([, call, bytes, type]) => {
  const hooks = await openHooks(IN_MEMORY);
  const { url, requests } = await startReceiver();
  const secret = newSecret();
  await hooks.work();
  for (const signing of [secret, false])
    await hooks.deliveries.wait((await hooks.send({ url, secret: signing, ...call })).id);
  for (const request of requests) expect([request.bytes, request.headers['content-type']]).toEqual([bytes, type]);
  expect(isSignedBy(secret, requests[0])).toBe(true);
  expect(requests[1].headers).not.toHaveProperty('webhook-signature');
});
