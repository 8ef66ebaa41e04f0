import { expect, test } from 'vitest';
import { deliver, IN_MEMORY, openNotify, recorder } from './outbox.ts';

async function openWorking(options = {}) {
  const [pager, sms] = [recorder(), recorder()];
  const notify = await openNotify({ channels: { pager, sms }, ...options }, IN_MEMORY);
  await notify.work();
  /** The channels on which it arrives. */
  const reach = async (topic, more = {}) =>
    (await deliver(notify, { topic, ...more })).flatMap(({ state, key }) => (state === 'succeeded' ? key : [])).join();
  return { ...notify, reach, sent: pager.sent };
}

test(`the most specific preference wins, and any of the recipient's beats the tenant's`, async () => {
  const { preferences, reach } = await openWorking();
  const tenant = 'acme';
  const ada = { tenant, recipient: 'ada' };
  await preferences.set({ tenant, topic: 'billing.paid', enabled: false });
  await preferences.set({ ...ada, topic: 'billing.failed', channel: 'pager', enabled: false });
  await preferences.set({ ...ada, topic: 'billing.*', enabled: true });
  await preferences.set({ ...ada, channel: 'sms', enabled: false });
  await preferences.set({ ...ada, channel: 'sms', digest: false });

  const seen = (more) => Promise.all(['news', 'billing.paid', 'billing.failed'].map((topic) => reach(topic, more)));
  expect(await seen({ tenant })).toEqual(['pager', 'pager,sms', 'sms']);
  expect(await seen({ tenant, to: 'bob' })).toEqual(['pager,sms', '', 'pager,sms']);
  expect(await seen({})).toEqual(Array(3).fill('pager,sms'));
  expect((await preferences.list(ada)).at(-1)).toEqual({ topic: '*', channel: 'sms', enabled: false, digest: false });
  expect([await preferences.delete({ ...ada, channel: 'sms' }), await preferences.delete(ada)]).toEqual([true, false]);
  expect(await reach('news', { tenant })).toBe('pager,sms');
});

test('an unsubscribe link opts out of its topic and channel on a POST, and on nothing else', async () => {
  const notify = await openWorking({ unsubscribeUrl: 'https://shop.test/stop?lang=en', mandatory: ['security'] });
  const tenant = { tenant: 'acme' };
  for (const topic of ['news', 'security']) await notify.reach(topic, tenant);
  const [link, none] = notify.sent.map(({ unsubscribeUrl }) => unsubscribeUrl);
  expect([link, none]).toEqual([expect.stringMatching(/^https:\/\/shop.test\/stop\?lang=en&token=/), undefined]);
  const visit = (method, url = link) => notify.handleUnsubscribe(new Request(url, { method }));

  expect(await (await visit('GET')).text()).toContain('<form method="post">');
  expect((await visit('PUT')).status).toBe(405);
  const asExpressGivesIt = { method: 'GET', url: link.replace('https://shop.test', '') };
  expect((await notify.handleUnsubscribe(asExpressGivesIt)).status).toBe(200);
  const other = Buffer.from(JSON.stringify(['acme', 'bob', 'pager', 'news'])).toString('base64url');
  for (const url of [link.replace(/token=[\w-]+/, `token=${other}`), link.slice(0, -1), 'https://shop.test/stop'])
    expect((await visit('POST', url)).status).toBe(400);
  expect(await notify.reach('news', tenant)).toBe('pager,sms');

  expect((await visit('POST')).status).toBe(200);
  expect([await notify.reach('news', tenant), await notify.reach('other', tenant)]).toEqual(['sms', 'pager,sms']);
  expect(await notify.reach('news')).toBe('pager,sms');
});

test('the link of a digest with too many topics to name opts out of what they begin with, and of no other', async () => {
  const notify = await openWorking({ unsubscribeUrl: 'https://shop.test/stop' });
  const topics = Array.from({ length: 20 }, (_, post) => `comment.created.post-${post}`);
  for (const topic of [topics[0], 'invoice.*'])
    await notify.preferences.set({ recipient: 'ada', topic, enabled: true });
  await notify.deliveries.pause();
  for (const topic of topics) await notify.send({ topic, to: 'ada', digest: { key: 'all', window: 1 } });
  await notify.deliveries.resume();
  await expect.poll(() => notify.sent.length).toBe(1);
  await notify.handleUnsubscribe({ method: 'POST', url: notify.sent[0].unsubscribeUrl });
  const reached = [];
  for (const topic of [topics[0], topics[19], 'comment.liked', 'invoice.paid']) reached.push(await notify.reach(topic));
  expect(reached).toEqual(['sms', 'sms', 'pager,sms', 'pager,sms']);
});

test('a recipient is stored as people type it, and an inline field lies over the stored one', async () => {
  const notify = await openWorking();
  const typed = { id: 'ada', email: ' ada@example.com ', phone: '+44 (0)20 7946-0000', locale: 'en_gb', name: null };
  const clean = { id: 'ada', email: 'ada@example.com', phone: '+442079460000', locale: 'en-GB' };
  expect([await notify.recipients.set(typed), await notify.recipients.get('ada')]).toEqual([clean, clean]);
  await notify.reach('news', { to: { id: 'ada', email: 'work@example.com', phone: undefined } });
  expect(notify.sent[0].recipient).toEqual({ ...clean, email: 'work@example.com' });
});

test('a stored recipient can be sent to as it was read, within its own tenant alone', async () => {
  const tenant = 'acme';
  const resolveAudience = async () => (await notify.recipients.list({ tenant })).recipients;
  const notify = await openWorking({ resolveAudience });
  const ada = await notify.recipients.set({ id: 'ada', name: 'Ada', tenant });
  expect(await notify.reach('news', { to: ada, tenant })).toBe('pager,sms');
  for (const other of [undefined, 'zeta']) {
    await expect(notify.reach('news', { to: ada, tenant: other })).rejects.toThrow(`not the notification's`);
    await notify.send({ topic: 'news', to: 'role:all', tenant: other });
  }
  await notify.send({ topic: 'news', to: 'role:all', tenant });
  await expect
    .poll(() => notify.client.queue('notification-audiences').counts())
    .toMatchObject({ dead: 2, succeeded: 1 });
  await expect.poll(() => notify.sent.map(({ recipient }) => recipient)).toEqual([ada, ada]);
});

test('an address given inline is kept when the same id is named again, in one send or in one digest', async () => {
  const notify = await openWorking();
  const ada = { id: 'ada', email: 'ada@example.com' };
  await notify.reach('news', { to: [ada, { id: 'ada' }, 'ada'] });
  await notify.deliveries.pause();
  for (const to of [ada, 'ada']) await notify.send({ topic: 'news', to, digest: { window: 1 } });
  await notify.deliveries.resume();
  await expect.poll(() => notify.sent.map(({ recipient }) => recipient)).toEqual([ada, ada]);
});

test(`an item for another address than the stored one takes no other item of a digest there`, async () => {
  const notify = await openWorking();
  await notify.recipients.set({ id: 'ada', email: 'ada@example.com' });
  await notify.deliveries.pause();
  const all = {
    verify: { id: 'ada', email: 'new@example.com' },
    bill: 'ada',
    news: { id: 'ada', email: 'ada@example.com' },
  };
  for (const [topic, to] of Object.entries(all)) await notify.send({ topic, to, digest: { key: 'all', window: 1 } });
  await notify.deliveries.resume();
  const sent = () => notify.sent.map(({ recipient, items }) => `${recipient.email} ${items.map(({ topic }) => topic)}`);
  await expect
    .poll(() => sent().sort(), { timeout: 5000 })
    .toEqual(['ada@example.com bill,news', 'new@example.com verify']);
});

test('a selector with no resolver parks its audience, and one bad member keeps no other from the message', async () => {
  const audienceOf = async (options) => {
    const notify = await openWorking(options);
    await notify.send({ topic: 'news', to: 'role:admin', channels: ['pager'] });
    const audiences = notify.client.queue('notification-audiences');
    const { state, error } = await audiences.wait((await audiences.list()).jobs[0].id);
    return [state, error.code, (await notify.deliveries.list()).jobs.length];
  };
  expect(await audienceOf({})).toEqual(['parked', 'no_audience_resolver', 0]);
  expect(await audienceOf({ resolveAudience: () => 'ada' })).toEqual(['parked', 'unknown_audience', 0]);
  const resolveAudience = () => ['ada', { email: 'nonsense' }, null, 'bob'];
  expect(await audienceOf({ resolveAudience })).toEqual(['dead', 'invalid_recipient', 2]);
});

const send = (given) => (notify) => notify.send({ topic: 'news', to: 'ada', ...given });
const recipient = (given) => (notify) => notify.recipients.set({ id: 'ada', ...given });
const preference = (given) => (notify) => notify.preferences.set(given);

test.each([
  [recipient({ timeZone: 'Mars/Olympus' }), 'timeZone is not a known time zone'],
  [recipient({ email: 'a@example.com\r\nBcc: b@example.com' }), 'email must be one address'],
  [recipient({ email: 'a@example.com,b' }), 'email must be one address'],
  [recipient({ phone: '020 7946 0000' }), 'country code'],
  [recipient({ timezone: 'UTC' }), `Did you mean 'timeZone'`],
  [recipient({ data: { note: 'x'.repeat(9000) } }), 'over the limit of 8 KiB'],
  [preference({ recipient: undefined, enabled: false }), 'would mean everyone'],
  [preference({ topic: 'news' }), 'give enabled, digest or quietHours'],
  [preference({ quietHours: { start: '24:00', end: '07:00' } }), 'quietHours.start must be a time of day'],
  [preference({ quietHours: { start: '7:00', end: '07:00' } }), 'another time'],
  [preference({ digest: { every: 'day', on: 'monday' } }), `only with every: 'week'`],
  [send({ to: undefined }), 'to must name'],
  [send({ to: ['ada', { name: 'Bob' }] }), 'to[1]: needs an id'],
  [send({ to: [42] }), 'to[0]: must be text'],
  [send({ to: new Set(['ada']) }), 'Spread it'],
  [send({ to: ['ada', 'topic:a b'] }), 'to[1]'],
  [send({ to: Array(100_001).fill('ada') }), 'at most 100,000'],
  [send({ topic: 'news.*' }), 'topic must be words'],
  [send({ digest: { key: 'k' } }), 'either window or every'],
  [send({ digest: { windw: '1m' } }), `Did you mean 'window'`],
  [send({ body: 'x'.repeat(70_000) }), 'over the limit of 64 KiB'],
  [send({ data: { id: 1n } }), 'data.id is a BigInt'],
  [send({ channels: [] }), 'at least one'],
])('bad input %# is refused with its cause, and nothing is stored', async (act, cause) => {
  const notify = await openWorking();
  await expect(act(notify)).rejects.toThrow(cause);
  const stored = [(await notify.deliveries.list()).jobs, (await notify.recipients.list()).recipients];
  expect([...stored, await notify.preferences.list()]).toEqual([[], [], []]);
});
