// Attachments, blocked addresses, and the erasure of a recipient.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { contextOf } from '../../src/client/internals.ts';
import { inbox, notifications } from '../../src/delivery/notifications/index.ts';
import { PermanentFailure } from '../../src/index.ts';
import { deliver, openNotify, outcome, recorder } from '../notifications/outbox.ts';
import { freshPlace, latch, openClient } from '../support/clients.ts';
import { everything } from '../support/stored.ts';
import { exported, imported, thereAndBack } from '../support/transfer.ts';

const tenant = 'acme';
const mailer = (act) => Object.assign(recorder(act), { addresses: ['email'] });
const parts = async (client) => (await everything(client)).records.filter(({ key }) => key.startsWith('attachments.'));

test('the largest attachment is stored once for all recipients and a repeat, and reaches each whole', async () => {
  const content = randomBytes(10 * 1024 * 1024);
  const email = mailer(({ attachments }) => attachments[0].content.equals(content));
  const notify = await openNotify({ channels: { email, inbox: inbox() } });
  const notification = {
    to: ['ada', 'bob', 'eve'],
    attachments: [{ filename: 'a.bin', content }],
    idempotencyKey: 'k',
  };
  await notify.send({ topic: 'news', ...notification });
  await notify.work();
  const jobs = await deliver(notify, notification);
  expect(jobs.filter(({ result }) => result === true)).toHaveLength(3);
  expect((await parts(notify.client)).reduce((sum, { value }) => sum + value.length, 0) / content.length).toBeCloseTo(
    4 / 3,
  );
});

test('a blocked address gets nothing on the channels that use it, even of a mandatory topic', async () => {
  const email = mailer();
  const notify = await openNotify({ channels: { email, inbox: inbox() }, mandatory: ['*'] });
  await notify.work();
  await notify.blocked.add('Ada@Example.com', { tenant, reason: 'bounce' });
  await notify.blocked.add(['bob@example.com', 'bob@example.com'], { reason: 'complaint' });
  const send = async (name, of) =>
    (await deliver(notify, { to: { email: `${name}@example.com` }, tenant: of })).map(outcome);
  const [blocked, sent] = [['suppressed 0 no blocked', 'succeeded 1 yes'], Array(2).fill('succeeded 1 yes')];
  expect([await send('ada', tenant), await send('ada', 'globex'), await send('bob', tenant)]).toEqual([
    blocked,
    sent,
    blocked,
  ]);

  expect((await notify.blocked.list({ tenant })).addresses).toMatchObject([
    { address: 'Ada@Example.com', reason: 'bounce' },
  ]);
  expect(await notify.blocked.remove('bob@example.com', { tenant })).toBe(false);
  expect(await notify.blocked.remove('ada@example.com', { tenant })).toBe(true);
  expect(await send('ada', tenant)).toEqual(sent);
});

test('an erased recipient leaves nothing, gets nothing sent earlier, and can be notified anew', async () => {
  const email = mailer(({ topic }) => topic === 'bad' && Promise.reject(new PermanentFailure('No')));
  const channels = { email, inbox: inbox() };
  const notify = await openNotify({
    channels,
    keepInbox: '1d',
    followUp: { dead: 'bounces' },
    resolveAudience: () => ['ada-7', 'bob'],
  });
  const { client } = notify;
  await notify.recipients.setMany(['ada-7', 'bob'].map((id) => ({ id, tenant, email: `${id}@example.com` })));
  await notify.subscriptions.add('news', ['ada-7', 'bob'], { tenant });
  await notify.preferences.set({ tenant, recipient: 'ada-7', topic: 'ads', enabled: false });
  const worker = await notify.work();
  const send = (more) => notify.send({ topic: 'news', to: ['ada-7', 'bob'], tenant, ...more });
  await send({ topic: 'bad', to: 'ada-7', attachments: [{ filename: 'a.txt', content: 'Private' }] });
  await send({ channels: ['inbox', { channel: 'email', delay: '1h', unless: 'read' }] });
  await notify.send({ topic: 'news', to: 'ada-7', tenant: 'globex', channels: ['inbox'] });
  const digest = await send({ digest: { window: '1h' } });
  const later = await send({ to: 'role:all', delay: '1h' });
  const waiter = await client
    .queue('jobs')
    .add(1, { tenant, after: [{ queue: 'notifications', id: digest.deliveries[0] }] });
  await worker.idle();
  await client.queue('bounces', { followUp: { succeeded: 'audit' } }).work(() => {});
  await expect.poll(() => client.queue('audit').counts()).toMatchObject({ ready: 1 });
  await notify.blocked.add('ada-7@example.com', { tenant, reason: 'complaint' });

  expect(await notify.erase('ada-7', { tenant })).toEqual({ deliveries: 6 });
  await client.queue('notification-audiences').update({ group: later.id }, { delay: 0 });
  await worker.idle();
  await notify.deliveries.update({ state: 'scheduled' }, { delay: 0 });
  await worker.idle();
  const left = Object.values(await everything(client)).flatMap((all) => all.map((one) => JSON.stringify(one)));
  expect(left.filter((text) => text.includes('ada-7') && !text.includes('globex'))).toEqual([]);
  expect([await parts(client), (await client.queue('jobs').get(waiter.id)).state]).toEqual([[], 'parked']);
  expect(await notify.inbox.unreadCount('bob', { tenant })).toBe(3);
  expect(await notify.inbox.unreadCount('ada-7', { tenant: 'globex' })).toBe(1);

  const again = await deliver(notify, { tenant, to: { id: 'ada-7', email: 'ada-7@example.com' } });
  expect(again.map(outcome)).toEqual(['suppressed 0 no blocked', 'succeeded 1 yes']);
  expect(await notify.inbox.unreadCount('ada-7', { tenant })).toBe(1);
});

test('files, blocks, what was read, a cursor and an erasure all travel in an export', async () => {
  const source = await openNotify({ channels: { inbox: inbox() } });
  const worker = await source.work();
  const firstEvent = async ({ inbox }, from) => {
    for await (const event of inbox.watch('ada', from)) return event;
  };
  const { cursor } = await firstEvent(source);
  const to = ['ada', 'bob', 'eve', 'joe'];
  await source.recipients.setMany(to.map((id) => ({ id, email: `${id}@example.com` })));
  const content = randomBytes(400_000);
  const channels = ['inbox', { channel: 'email', delay: '1h', unless: 'read' }];
  await source.send({ topic: 'news', to, channels, attachments: [{ filename: 'a.bin', content }] });
  const later = await source.send({ topic: 'later', to: 'role:all', channels: ['email'], delay: '1h' });
  await worker.idle();
  await worker.stop();
  await source.inbox.markAllRead('ada');
  await source.blocked.add('eve@example.com');
  await source.erase('joe');

  const [client, email] = [await thereAndBack(source.client), mailer()];
  const notify = notifications(client, { channels: { email }, resolveAudience: () => ['bob', 'joe'] });
  await client.queue('notification-audiences').update({ group: later.id }, { delay: 0 });
  await (await notify.work()).idle();
  await notify.deliveries.update({ state: 'scheduled' }, { delay: 0 });
  await expect.poll(() => notify.deliveries.counts()).toMatchObject({ succeeded: 3 + 2, suppressed: 2 });
  expect(email.sent.map(({ recipient }) => recipient.id)).toEqual(['bob', 'bob']);
  expect(email.sent.find(({ topic }) => topic === 'news').attachments[0].content.equals(content)).toBe(true);
  expect(await firstEvent(notify, { cursor })).toMatchObject({ item: { topic: 'news', read: true } });
});

test('keepInbox removes imported items too', async () => {
  const source = await openNotify({ channels: { inbox: inbox() } });
  await source.work();
  await deliver(source, {});
  const target = await openNotify({ keepInbox: 1 });
  await (await target.work()).stop();
  await imported(target.client, await exported(source.client));
  expect(await target.inbox.unreadCount('ada')).toBe(1);
  await target.work();
  await expect.poll(() => target.inbox.unreadCount('ada')).toBe(0);
});

test(`no failure that is left names an erased recipient's address`, async () => {
  const email = mailer(({ recipient }) => Promise.reject(new PermanentFailure(`No <${recipient.email}>`)));
  const notify = await openNotify({ channels: { email } });
  await notify.work();
  for (const id of ['bob', 'ada-7']) await deliver(notify, { tenant, to: { id, email: `${id}@example.com` } });
  const shown = async () => JSON.stringify([await notify.client.health(), await notify.client.activity()]);
  expect(await shown()).toContain('ada-7');
  await notify.erase('ada-7', { tenant });
  expect(await shown()).toContain('bob@example.com');
  expect(await shown()).not.toContain('ada-7');
});

const erasures = [
  ['a recipient', (client) => notifications(client).erase('ada-7', { tenant })],
  ['a tenant', (client) => client.erase({ tenant })],
];

test.each(erasures)('an item that is being written while %s is erased does not stay', async (_, erase) => {
  const place = freshPlace();
  const [began, erased, ended, real] = [latch(), latch(), latch(), inbox()];
  const send = async (message, run) => {
    began.open();
    await erased.opened;
    await real.send(message, run).finally(ended.open);
  };
  const notify = await openNotify({ channels: { inbox: { send } }, keepInbox: '1d' }, place);
  await notify.send({ topic: 'news', to: 'ada-7', tenant });
  await notify.work();
  await began.opened;
  await erase(await openClient(place));
  erased.open();
  await ended.opened;
  expect(JSON.stringify(await everything(notify.client))).not.toContain('ada-7');
});

test.each(erasures)('an audience that writes just after %s is erased takes that back', async (_, erase) => {
  const place = freshPlace();
  const email = recorder();
  const notify = await openNotify({ channels: { email }, resolveAudience: () => ['ada-7'] }, place);
  await notify.send({ topic: 'news', to: 'role:all', tenant });
  const { store } = contextOf(notify.client);
  const [written, add] = [latch(), store.add.bind(store)];
  store.add = async (...given) => {
    await erase(await openClient(place));
    return add(...given).finally(written.open);
  };
  await notify.work();
  await written.opened;
  await expect.poll(async () => (await notify.deliveries.list()).jobs).toEqual([]);
  expect(email.sent).toEqual([]);
});
