import { expect, test, vi } from 'vitest';
import { contextOf } from '../../src/client/internals.ts';
import { VerdictqError } from '../../src/index.ts';
import { freshPlace } from '../support/clients.ts';
import { recordsIn } from '../support/event-log.ts';
import { startProgram } from '../support/processes.ts';
import { startReceiver } from '../support/receiver.ts';
import { deliver, openHooks } from '../webhooks/outbox.ts';

const DOOMED = new URL('./programs/doomed-outbox.ts', import.meta.url);
const KEEP = { keepEvents: '30d' };
const NOWHERE = 'https://receiver.invalid/';

const idsOf = (requests) => requests.map(({ headers }) => headers['webhook-id']);
const publishMany = async (hooks, count) =>
  (await Promise.all(Array.from({ length: count }, (_, n) => hooks.publish({ type: 'a', data: n })))).map(
    ({ id }) => id,
  );

test('events are kept with no endpoint, and listed by tenant, type and time, a page at a time', async () => {
  const hooks = await openHooks(freshPlace(), KEEP);
  const ids = [];
  for (const [type, tenant] of [['a.x', 'acme'], ['b', 'acme'], ['a.y'], ['a.y', 'acme.eu'], ['a.y', 'acme']])
    ids.push((await hooks.publish({ type, tenant, json: '{"n":9223372036854775807}', idempotencyKey: type })).id);
  const listed = async (given) => {
    const { events, cursor } = await hooks.events.list({ ...given, limit: 2 });
    return [...events.map(({ id }) => ids.indexOf(id)), ...(cursor ? await listed({ ...given, cursor }) : [])];
  };
  expect(await listed({})).toEqual([0, 1, 2, 3, 4]);
  expect(await listed({ order: 'newest' })).toEqual([4, 3, 2, 1, 0]);
  expect(await listed({ tenant: 'acme', order: 'newest' })).toEqual([4, 1, 0]);
  expect(await listed({ tenant: 'acme', type: 'a.*' })).toEqual([0, 4]);
  expect(await listed({ tenant: null })).toEqual([2]);

  const event = await hooks.events.get(ids[1], { tenant: 'acme' });
  expect(event).toMatchObject({ type: 'b', tenant: 'acme', body: expect.stringContaining('9223372036854775807') });
  const at = event.createdAt;
  for (const order of ['oldest', 'newest']) {
    expect(await listed({ since: at, until: at, order })).toContain(1);
    expect(await listed({ since: new Date(+at + 1), order })).not.toContain(1);
    expect(await listed({ until: new Date(at - 1), order })).not.toContain(1);
  }
  expect(await hooks.events.get(ids[1], { tenant: 'globex' })).toBeUndefined();
  expect(await hooks.events.get('no such id')).toBeUndefined();
});

test('a repeated publish keeps one event, the first, also from two clients at once', async () => {
  const place = freshPlace();
  const both = [await openHooks(place, KEEP), await openHooks(place, KEEP)];
  const publish = (hooks, data) => hooks.publish({ type: 'a', data, idempotencyKey: 'once' });
  await Promise.all([...both, ...both].map((hooks) => publish(hooks, 1)));
  await publish(both[0], 2);
  expect((await both[0].events.list()).events).toMatchObject([{ data: 1 }]);
  expect(await recordsIn(both[0].client)).toHaveLength(3);

  await both[0].endpoints.create({ url: (await startReceiver()).url });
  const { id, deliveries } = await publish(both[0], 3);
  expect((await both[0].deliveries.get(deliveries[0])).data.body).toBe((await both[0].events.get(id)).body);
});

test('a replay revives what failed, adds what is missing and skips the rest, in order, even beside another', async () => {
  const place = freshPlace();
  const [hooks, other] = [await openHooks(place, { ...KEEP, keep: { succeeded: 0 } }), await openHooks(place)];
  let refusing = true;
  const { url, requests } = await startReceiver(({ body }) => (refusing && body.includes('refused') ? 400 : 200));
  const publish = (data, more) => hooks.publish({ type: 'a', data, ...more });
  const early = await publish('early');
  const { id } = await hooks.endpoints.create({ url, ordered: true, events: ['a'] });
  const [dead, accepted, cancelled, removed] = [
    await publish('refused'),
    await publish('accepted'),
    await publish('cancelled'),
    await publish('removed'),
  ];
  await publish('waiting', { delay: '1h' });
  await publish('of another type', { type: 'b' });
  await publish('of another tenant', { tenant: 'acme' });
  await hooks.deliveries.cancel(cancelled.deliveries[0]);
  await hooks.deliveries.remove(removed.deliveries[0]);
  const worker = await hooks.work();
  await worker.idle();
  await worker.stop();
  expect(idsOf(requests.splice(0))).toEqual([dead.id, accepted.id]);

  refusing = false;
  await expect(hooks.replay(id, { tenant: 'acme' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
  const [one, two] = await Promise.all([hooks.replay(id), other.replay(id)]);
  expect(one.count + two.count).toBe(4);
  await (await hooks.work()).idle();
  expect(idsOf(requests)).toEqual([early.id, dead.id, cancelled.id, removed.id]);
  expect(await other.replay(id)).toEqual({ count: 0 });
});

test('a replay that is killed is finished by a second call, and sends nothing twice', async () => {
  const place = freshPlace();
  const hooks = await openHooks(place, { ...KEEP, keep: { succeeded: 0 } });
  const ids = await publishMany(hooks, 450);
  const { url, requests } = await startReceiver();
  const { id: endpoint } = await hooks.endpoints.create({ url });
  const worker = await hooks.work();
  expect(await startProgram(DOOMED, { ...place, endpoint, dies: 'at its second add' }).exited).toEqual([
    null,
    'SIGKILL',
  ]);
  await worker.idle();
  expect(requests).toHaveLength(200);

  expect(await hooks.replay(endpoint)).toEqual({ count: 250 });
  await worker.idle();
  expect(idsOf(requests).toSorted()).toEqual(ids.toSorted());
});

test('a worker deletes old events with all that belongs to them', async () => {
  const hooks = await openHooks(freshPlace(), { keepEvents: '1s' });
  await hooks.endpoints.create({ url: (await startReceiver()).url });
  await publishMany(hooks, 5);
  await (await hooks.work()).idle();
  await expect.poll(() => recordsIn(hooks.client)).toEqual([]);
});

test(`erasing a tenant takes its events, acceptances and endpoints, and no other's`, async () => {
  const hooks = await openHooks(freshPlace(), { ...KEEP, maxEndpoints: 1 });
  const { url } = await startReceiver();
  await hooks.work();
  for (const tenant of ['acme', 'globex']) {
    await hooks.endpoints.create({ url, tenant });
    await deliver(hooks, { tenant });
  }
  await hooks.client.erase({ tenant: 'acme' });
  expect((await recordsIn(hooks.client)).map(({ tenant }) => tenant)).toEqual(Array(4).fill('globex'));
  expect((await hooks.endpoints.list()).endpoints).toMatchObject([{ tenant: 'globex' }]);
});

test.for(['at its first add', 'in the hook'])('onDisabled is called though a worker dies %s', async (dies) => {
  const place = freshPlace();
  const calls = [];
  const hooks = await openHooks(place, { onDisabled: (endpoint) => calls.push(endpoint) });
  const { id } = await hooks.endpoints.create({ url: (await startReceiver(() => 410)).url });
  await hooks.publish({ type: 'a' });
  expect(await startProgram(DOOMED, { ...place, dies }).exited).toEqual([null, 'SIGKILL']);
  await hooks.work();
  await expect.poll(() => calls, { timeout: 40_000 }).toMatchObject([{ id, disabledReason: 'gone' }]);
});

test('onDisabled is called though the store is away just after the disabling, and no event follows', async () => {
  const calls = [];
  const hooks = await openHooks(freshPlace(), { onDisabled: (endpoint) => calls.push(endpoint) }, { timeout: '2s' });
  const { url, requests } = await startReceiver(() => 410);
  const { id } = await hooks.endpoints.create({ url });
  const [delivery] = (await hooks.publish({ type: 'a' })).deliveries;
  const away = vi.spyOn(contextOf(hooks.client).store, 'add');
  away.mockRejectedValue(new VerdictqError('STORE_UNAVAILABLE', 'It is away'));
  await hooks.work();
  await expect.poll(async () => (await hooks.deliveries.get(delivery)).runs, { timeout: 40_000 }).not.toEqual([]);
  away.mockRestore();

  await expect.poll(() => calls, { timeout: 40_000 }).toMatchObject([{ id }]);
  expect(requests).toHaveLength(1);
  expect((await hooks.attempts(delivery))[0].answer.status).toBe(410);
});

test(`a tenant's limit of endpoints holds under concurrent creates, and a delete makes room`, async () => {
  const place = freshPlace();
  const all = await Promise.all([1, 2, 3].map(() => openHooks(place, { maxEndpoints: 4 })));
  const create = (n, tenant = 'acme') => all[n % 3].endpoints.create({ url: NOWHERE, tenant });
  const results = await Promise.allSettled(Array.from({ length: 18 }, (_, n) => create(n)));
  expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(14).fill('CONFLICT'));
  const { endpoints } = await all[0].endpoints.list();
  expect(endpoints).toHaveLength(4);

  await create(0, 'globex');
  await all[0].endpoints.delete(endpoints[0].id);
  await create(1);
  await expect(create(2)).rejects.toThrow(/limit of endpoints, 4/);
});

test('the catalogue of event types is shared through the store', async () => {
  const place = freshPlace();
  const [{ eventTypes }, other] = [await openHooks(place), await openHooks(place)];
  const types = [{ type: 'user.made' }, { type: 'invoice.paid', description: 'Paid in full', example: { id: 7 } }];
  await eventTypes.set(types);
  await expect(eventTypes.set([...types, types[0]])).rejects.toThrow(/'user.made' is listed twice/);
  await expect(eventTypes.set([{ type: 'user.*' }])).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  expect(await other.eventTypes.list()).toEqual(types);
});
