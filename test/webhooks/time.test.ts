import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { contextOf, servicesOf } from '../../src/client/internals.ts';
import { verify, webhooks } from '../../src/delivery/webhooks/index.ts';
import { pathOf } from '../../src/delivery/webhooks/stored-endpoint.ts';
import { VerdictqError } from '../../src/index.ts';
import { connectForTest } from '../../src/testing/index.ts';
import { LOOPBACK, startReceiver } from '../support/receiver.ts';

const START = new Date('2030-01-01T00:00:00Z');
const [MINUTE, HOUR] = [60, 3600];

/** One endpoint on a test clock. The receiver gives `world.answer`. */
async function openWorld(answer, options = {}, settings = {}) {
  const client = await connectForTest({ now: START, patience: '20s' });
  onTestFinished(() => client.close());
  const hooks = webhooks(client, { allow: LOOPBACK, jitter: 0, ...options });
  const { url, requests } = await startReceiver(() => world.answer);
  const { id, secret } = await hooks.endpoints.create({ url, ...settings });
  await hooks.work();
  const world = {
    ...{ answer, client, hooks, id, secret, url, requests },
    advance: client.clock.advance,
    endpoint: () => hooks.endpoints.get(id),
    alerts: async () => (await client.health()).alerts.filter(({ kind }) => kind === 'endpoint_disabled'),
    /** Seconds from the start, as each request was signed. */
    times: () => requests.map(({ headers }) => headers['webhook-timestamp'] - START / 1000),
    async publish(then = 0) {
      const { deliveries } = await hooks.publish({ type: 'a' });
      await world.advance(then);
      return hooks.deliveries.get(deliveries[0]);
    },
  };
  return world;
}

test('by default a delivery is tried ten times on the Standard Webhooks schedule, signed anew each time', async () => {
  const world = await openWorld(500);
  expect(await world.publish('4d')).toMatchObject({ state: 'dead', cause: 'exhausted', attempts: 10 });
  const times = world.times();
  const hours = [2, 5, 10, 14, 20, 24].map((count) => count * HOUR);
  expect(times.slice(1).map((time, at) => time - times[at])).toEqual([5, 5 * MINUTE, 30 * MINUTE, ...hours]);
});

describe('Retry-After', () => {
  test.for([
    ['120', 120],
    ['Tue, 01 Jan 2030 00:10:00 GMT', 600],
    ['Tue Jan  1 00:10:00 2030', 600],
    ['9'.repeat(400), HOUR],
  ])('of %s holds the whole endpoint for %i s, and no other', async ([value, seconds]) => {
    const world = await openWorld({ status: 429, headers: { 'retry-after': value } });
    await world.publish();
    world.answer = 200;
    await world.hooks.endpoints.create({ url: world.url });
    expect(await world.publish('2h')).toMatchObject({ state: 'succeeded', attempts: 1 });
    expect(world.times()).toEqual([0, 0, seconds, seconds]);
  });

  test.for(['0', '-5', 'soon', '', 'Mon, 01 Jan 2029 00:00:00 GMT'])(
    'of "%s" leaves the schedule alone',
    async (value) => {
      const world = await openWorld({ status: 503, headers: { 'retry-after': value } });
      await world.publish('1m');
      expect(world.times()).toEqual([0, 5]);
    },
  );
});

test('a rate limit spaces the requests', async () => {
  const world = await openWorld(200, {}, { rate: { limit: 2, per: '10s' } });
  for (let n = 0; n < 5; n++) await world.publish();
  await world.advance('1m');
  expect(world.times()).toEqual([0, 0, 10, 10, 20]);
});

test('the breaker spares a backlog its attempts, and disabling parks all of it at once', async () => {
  const world = await openWorld(500, { backoff: '1d' });
  for (let n = 0; n < 30; n++) await world.publish();
  await world.advance('65s');
  expect(world.times()).toEqual([0, 0, 0, 0, 0, 30, 60]);
  await world.hooks.endpoints.disable(world.id);
  await world.advance(0);
  expect(await world.hooks.deliveries.counts()).toMatchObject({ parked: 23, scheduled: 7 });
  expect(await world.alerts()).toEqual([]);

  world.answer = 200;
  await world.hooks.endpoints.enable(world.id, { release: true });
  await world.advance('31s');
  expect(await world.hooks.deliveries.counts()).toMatchObject({ succeeded: 23, parked: 0 });
});

test('deleting parks a backlog behind an open breaker, and then leaves no lane', async () => {
  const world = await openWorld(500, { maxAttempts: 1 }, { rate: { limit: 5, per: '1s' } });
  for (let n = 0; n < 30; n++) await world.publish();
  await world.hooks.endpoints.delete(world.id);
  await world.advance(0);
  expect(await world.hooks.deliveries.counts()).toMatchObject({ parked: 25, dead: 5 });
  expect((await world.hooks.deliveries.lane(world.id).policy()).override).toBeUndefined();
});

describe('an endpoint that only fails', () => {
  test('is disabled after five days, with one event and an alert', async () => {
    const events = [];
    const world = await openWorld(503, { onDisabled: (endpoint) => events.push(endpoint) });
    for (let day = 0; day < 4; day++) await world.publish('1d');
    await world.publish('23h');
    expect(await world.endpoint()).toMatchObject({ state: 'enabled', failingSince: START });
    await world.advance('1h');
    await world.publish();
    expect(events).toMatchObject([{ id: world.id, state: 'disabled', disabledReason: 'failing' }]);
    expect(await world.alerts()).toMatchObject([{ key: world.id, message: expect.stringContaining('2030-01-01') }]);

    const sent = world.requests.length;
    expect(await world.publish('3d')).toMatchObject({ state: 'parked', attempts: 0 });
    expect(world.requests).toHaveLength(sent);
    await world.hooks.endpoints.enable(world.id);
    await world.publish('1m');
    expect([(await world.endpoint()).state, await world.alerts()]).toEqual(['enabled', []]);
  });

  test.for([
    ['a success', (world) => Object.assign(world, { answer: 200 }).publish()],
    ['a new URL', (world) => world.hooks.endpoints.update(world.id, { url: `${world.url}/new` })],
    ['a long silence', (world) => world.advance('7d')],
  ])('starts its five days again after %s', async ([, interrupt]) => {
    const world = await openWorld(400);
    await world.publish('4d');
    await interrupt(world);
    world.answer = 400;
    await world.publish('4d');
    await world.publish('1d');
    expect(await world.endpoint()).toMatchObject({ state: 'enabled' });
    await world.publish();
    expect(await world.endpoint()).toMatchObject({ state: 'disabled' });
  });

  test('stays enabled with disableAfter: false', async () => {
    const world = await openWorld(400, { disableAfter: false });
    for (let n = 0; n < 3; n++) await world.publish('4d');
    expect(await world.endpoint()).toMatchObject({ state: 'enabled', failingSince: START });
  });
});

test('an alert that a crash kept from being raised is raised by the next run', async () => {
  const world = await openWorld(200);
  const cutShort = { disabled: { reason: 'gone', at: +START }, unsettled: true };
  await servicesOf(world.client)
    .records('endpoints')
    .update(pathOf(world.id), (stored) => ({ ...stored, ...cutShort }));
  expect(await world.publish()).toMatchObject({ state: 'parked' });
  expect(await world.alerts()).toHaveLength(1);
});

test('an outage of the store costs a delivery no attempt, and does not change a verdict', async () => {
  const world = await openWorld(422);
  const { store } = contextOf(world.client);
  for (const [name, keyOf] of [
    ['getRecords', (key) => key],
    ['putRecords', (write) => write.key],
  ]) {
    const real = store[name].bind(store);
    const spy = vi.spyOn(store, name).mockImplementation(async (batch) => {
      if (!keyOf(batch[0]).startsWith('endpoints.')) return real(batch);
      spy.mockRestore();
      throw new VerdictqError('STORE_UNAVAILABLE', 'Away');
    });
  }
  const runs = [{ verdict: 'snoozed', sent: 'no' }, { verdict: 'permanent' }];
  expect(await world.publish('2s')).toMatchObject({ state: 'dead', attempts: 1, runs });
  expect((await world.endpoint()).failingSince).toBeUndefined();
});

test('each earlier secret signs until its overlap ends', async () => {
  const world = await openWorld(200);
  const secrets = [world.secret];
  const signers = async () => {
    await world.publish();
    const { body, headers } = world.requests.at(-1);
    return secrets.map((secret) => {
      try {
        return Boolean(verify(secret, body, headers, { now: world.client.clock.now() }));
      } catch {
        return false;
      }
    });
  };
  for (let n = 0; n < 2; n++) {
    secrets.push((await world.hooks.endpoints.rotateSecret(world.id)).secret);
    await world.advance('10h');
  }
  expect(await signers()).toEqual([true, true, true]);
  await world.advance('4h');
  expect(await signers()).toEqual([false, true, true]);
  await world.advance('10h');
  expect(await signers()).toEqual([false, false, true]);
});
