import { createHmac } from 'node:crypto';
import { verify as verifyGitHub } from '@octokit/webhooks-methods';
import Stripe from 'stripe';
import { Webhook as Svix } from 'svix';
import { expect, test } from 'vitest';
import { startReceiver } from '../support/receiver.ts';
import { deliver, IN_MEMORY, newSecret, openHooks } from './outbox.ts';

const passes = (check) => (async () => check())().then(Boolean, () => false);

const VENDORS = {
  svix: (secret, { body, headers }) => new Svix(secret).verify(body, headers) ?? true,
  stripe: (secret, { bytes, headers }) => Stripe.webhooks.constructEvent(bytes, headers['stripe-signature'], secret),
  github: (secret, { body, headers }) => verifyGitHub(secret, body, headers['x-hub-signature-256']),
};

async function openEndpoint(settings, options = {}, answer = () => 200) {
  const hooks = await openHooks(IN_MEMORY, { maxAttempts: 1, ...options });
  const { url, requests } = await startReceiver(answer);
  const endpoint = await hooks.endpoints.create({ url, ...settings });
  await hooks.work();
  return { hooks, requests, ...endpoint };
}

test.for([
  ['svix', newSecret(), [true, true]],
  ['svix', `whsec_${Buffer.alloc(75, 'the longest that Svix allows').toString('base64')}`, [true, true]],
  ['stripe', 'whsec_notBase64AtAll', [true, true]],
  ['github', `It's a Secret to Évérybody`, [false, true]],
])(`%s's own verifier accepts a delivery, also through a rotation`, async ([signature, first, inOverlap]) => {
  const { hooks, id, requests } = await openEndpoint({ signature, secret: first, envelope: false });
  async function acceptedBy(...secrets) {
    await deliver(hooks, { data: { name: 'Zoë 🎉' } });
    return Promise.all(secrets.map((secret) => passes(() => VENDORS[signature](secret, requests.at(-1)))));
  }
  expect(await acceptedBy(first, newSecret())).toEqual([true, false]);
  expect(requests[0].body).toBe('{"name":"Zoë 🎉"}');
  expect(requests[0].headers).not.toHaveProperty('webhook-signature');

  const { secret: second } = await hooks.endpoints.rotateSecret(id);
  expect(await acceptedBy(first, second)).toEqual(inOverlap);
  const { secret: third } = await hooks.endpoints.rotateSecret(id, { overlap: 0 });
  expect(await acceptedBy(first, second, third)).toEqual([false, false, true]);
});

test('a described header signs what it says, and the bare body keeps every digit', async () => {
  const signature = {
    ...{ header: 'X-Sig', timestampHeader: 'x-at', algorithm: 'sha512', encoding: 'base64' },
    ...{ prefix: 'v0=', content: 'v0:{timestamp}:{body}:{id}' },
  };
  const { hooks, requests } = await openEndpoint({ signature, secret: 'open sesame', envelope: false });
  const json = '{"data": 9223372036854775807, "x": "{id}"}';
  const { group } = await deliver(hooks, { json });
  const [{ headers, body }] = requests;
  const expected = createHmac('sha512', 'open sesame').update(`v0:${headers['x-at']}:${json}:${group}`);
  expect({ body, signed: headers['x-sig'] }).toEqual({ body: json, signed: `v0=${expected.digest('base64')}` });
});

test.for([
  [{ signature: 'svix' }, {}, 'transient'],
  [{ signature: 'stripe' }, {}, 'transient'],
  [{ signature: 'github' }, {}, 'permanent'],
  [{}, { verdicts: { 400: 'transient' } }, 'transient'],
  [{ signature: 'stripe' }, { verdicts: { '4xx': 'permanent' } }, 'permanent'],
  [{ verdicts: { '4xx': 'suppressed' } }, { verdicts: { 400: 'transient' } }, 'suppressed'],
  [{ verdicts: { 404: 'permanent' } }, { verdicts: { 400: 'transient' } }, 'transient'],
])('a 400 from an endpoint with %j in an outbox with %j is %s', async ([settings, options, verdict]) => {
  const { hooks } = await openEndpoint(settings, options, () => 400);
  expect((await deliver(hooks)).runs).toMatchObject([{ verdict }]);
});

test(`the outbox's verdicts hold for a call too`, async () => {
  const { hooks, url } = await openEndpoint({}, { verdicts: { 409: 'succeeded' } }, () => 409);
  expect(await hooks.deliveries.wait((await hooks.send({ url, secret: false })).id)).toMatchObject({
    state: 'succeeded',
  });
});

test('a scheme is refused with a secret or header that does not suit it', async () => {
  const { hooks, id, url } = await openEndpoint({ signature: 'github', secret: 'plain text' });
  const { create, update, rotateSecret } = hooks.endpoints;
  for (const [call, message] of [
    [() => create({ url, signature: 'svix', secret: 'plain text' }), /whsec_/],
    [() => create({ url, signature: 'github', secret: 'pasted\n' }), /one line/],
    [() => create({ url, signature: 'GitHub' }), /'github'/],
    [() => create({ url, signature: { header: 'host' } }), /signature\.header/],
    [() => create({ url, signature: { header: 'x', content: '{timestamp}.{body}' } }), /timestampHeader/],
    [() => create({ url, signature: { header: 'x', content: '{payload}' } }), /\{body\} once/],
    [() => update(id, { headers: { 'X-Hub-Signature-256': 'mine' } }), /signature sets/],
    [() => update(id, { signature: null }), /rotate the secret first/],
  ])
    await expect(call()).rejects.toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) });

  await rotateSecret(id);
  expect((await update(id, { signature: 'standard' })).signature).toBeUndefined();
  expect((await deliver(hooks)).state).toBe('succeeded');
});

test('each attempt shows the request that it made, without its secrets, and the answer', async () => {
  const settings = { signature: 'stripe', headers: { 'x-key': 'hunter2' }, tenant: 'acme' };
  const answer = ({ path }) => (path === '/new' ? 204 : { status: 500, body: 'Broken' });
  const { hooks, id, url, requests } = await openEndpoint(settings, {}, answer);
  const job = await deliver(hooks, { data: [1], tenant: 'acme' });
  await hooks.endpoints.update(id, { url: `${url}new`, signature: 'svix', envelope: false, headers: null });
  await hooks.redeliver(job.id);
  await hooks.deliveries.wait(job.id);

  const attempts = await hooks.attempts(job.id, { tenant: 'acme' });
  expect(attempts).toMatchObject([
    { request: { method: 'POST', url }, answer: { verdict: 'transient', status: 500, response: 'Broken' } },
    { request: { url: `${url}new`, body: '[1]' }, answer: { verdict: 'succeeded', status: 204 } },
  ]);
  for (const [at, { headers: all, body }] of requests.entries()) {
    const { host, connection, 'content-length': length, ...headers } = all;
    for (const name of Object.keys(headers)) if (/signature|key/.test(name)) headers[name] = '[hidden]';
    expect({ headers: attempts[at].request.headers, body: attempts[at].request.body }).toEqual({ headers, body });
  }
  await expect(hooks.attempts(job.id, { tenant: 'globex' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('the longest URL, headers and response still fit in a run', async () => {
  const hooks = await openHooks(IN_MEMORY);
  const { url } = await startReceiver(() => ({ body: '\0'.repeat(5000) }));
  const headers = Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`${n}`.padEnd(128, 'x'), 'v']));
  await hooks.endpoints.create({ url: `${url}/?${'\\'.repeat(4000)}`, headers });
  await hooks.work();
  const [{ request, answer }] = await hooks.attempts((await deliver(hooks)).id);
  expect(request.url).toMatch(/…$/);
  expect(answer).toMatchObject({ verdict: 'succeeded', truncated: true });
});
