import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { connectForTest } from '../testing/index.ts';
import { VerdictqError } from './errors.ts';
import { outcomeOf } from './outcome.ts';
import { PermanentFailure } from './verdict.ts';

const because = (message, cause) => new Error(message, { cause });
const text = (thrown) => outcomeOf(thrown).error.message;

test('a failed fetch names the address that refused', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  expect(text(await fetch(`http://127.0.0.1:${port}/`).catch((error) => error))).toBe(
    `fetch failed: connect ECONNREFUSED 127.0.0.1:${port}`,
  );
});

test.each([
  [because('a1', because('b2', 'c3')), 'a1: b2: c3'],
  [because('fetch failed', new AggregateError([new Error('no v6'), new Error('no v4')])), 'fetch failed: no v6; no v4'],
  [new AggregateError([because('one', 'why'), 'two', 'two'], 'All failed'), 'All failed: one: why; two'],
  [
    because('Charge failed: timed out', because('timed out', 'socket hang up')),
    'Charge failed: timed out: socket hang up',
  ],
  [because('', because('inner', 'root')), 'inner: root'],
  [new PermanentFailure('No such user.', { cause: new Error('HTTP 404') }), 'No such user. HTTP 404'],
  [because('Refused', { headers: { authorization: 'hunter2' } }), 'Refused'],
  [because('Step', new VerdictqError('CLOSED', 'Worded.', { cause: new Error('AUTH hunter2') })), 'Step: Worded.'],
])('causes are added once each: %#', (thrown, expected) => {
  expect(text(thrown)).toBe(expected);
});

test.each([
  ['POST https://hooks.slack.com/services/T0/B0/hunter2 failed', 'POST https://hooks.slack.com/… failed'],
  ['no route to postgres://ada:hunter2@db:5432/shop', 'no route to postgres://db:5432/…'],
  ['bad URL "https://[x/?key=hunter2"', 'bad URL "[hidden]'],
  ['"Bearer hunter2hunter2hunter2" is an invalid header', '"Bearer [hidden]" is an invalid header'],
  ['sent bearer 12|hunter2hunter2', 'sent bearer [hidden]'],
  ['Basic dXNlcjpwYXNz was refused', 'Basic [hidden] was refused'],
  ['Basic authentication failed', 'Basic authentication failed'],
  ['POST https:\\/\\/x.test\\/hunter2 failed', 'POST https://x.test/… failed'],
])('a secret does not reach the text through a cause: %s', (cause, shown) => {
  expect(text(because('Not sent', new Error(cause)))).toBe(`Not sent: ${shown}`);
  expect(text(because('', new Error(cause)))).toBe(shown);
});

test('a long message leaves room for its cause, and the whole stays within 2 KiB', () => {
  const many = range(100_000).map((at) => new Error(`${at} ${'é"'.repeat(at < 40 ? 2000 : 1)}`));
  const message = text(because('q'.repeat(100_000), because('duplicate key', new AggregateError(many))));
  expect(message).toMatch(/^q{500,}…: duplicate key: 0 é"/);
  expect(Buffer.byteLength(JSON.stringify(message))).toBeLessThanOrEqual(2048);
  expect(text(new Error('q'.repeat(2000)))).toHaveLength(2000);
});

test('members that cannot be read, or that contain their owner, do no harm', () => {
  const { proxy, revoke } = Proxy.revocable([], {});
  revoke();
  const error = new AggregateError([proxy, Object.assign(new Error('inner'), { errors: proxy })], 'outer');
  error.errors.push(error);
  expect(text(error)).toBe('outer: inner');
});

test('failures that differ only in their causes stay one group, under the fingerprint that they always had', async () => {
  const client = await connectForTest();
  const queue = client.queue('calls', { maxAttempts: 1 });
  await queue.addMany([{ data: 'alpha' }, { data: 'beta' }]);
  await queue.work(({ data }) => Promise.reject(because('Call 7 failed', new Error(`${data} is down`))));
  await client.clock.advance('1s');
  const { jobs } = await queue.list({ fingerprint: 'failing:Call * failed' });
  expect(jobs.map(({ error }) => error.message).sort()).toEqual([
    'Call 7 failed: alpha is down',
    'Call 7 failed: beta is down',
  ]);
  await client.close();
});

function range(length) {
  return Array.from({ length }, (_, at) => at);
}
