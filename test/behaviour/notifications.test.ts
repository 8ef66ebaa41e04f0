import { describe, expect, test } from 'vitest';
import { email, inbox, slack } from '../../src/delivery/notifications/index.ts';
import { PermanentFailure } from '../../src/index.ts';
import { deliver, openNotify, outcome, recorder } from '../notifications/outbox.ts';
import { freshPlace, latch } from '../support/clients.ts';
import { startProgram } from '../support/processes.ts';
import { LOOPBACK, startReceiver } from '../support/receiver.ts';
import { refuse, startSmtp } from '../support/smtp.ts';

const from = 'shop@example.com';
const inline = (name) => ({ email: `${name}@example.com` });
const alertsOf = async ({ client }) => (await client.health()).alerts.map(({ kind }) => kind);

describe('sending', () => {
  test('gives one delivery for each recipient and channel, once for each idempotency key and tenant', async () => {
    const notify = await openNotify();
    const news = { topic: 'news', to: ['ada', 'bob', 'ada'], channels: ['email', 'inbox'], idempotencyKey: 'k' };
    const first = await notify.send(news);
    expect(await notify.send(news)).toEqual(first);
    expect((await notify.send({ ...news, tenant: 'acme' })).id).not.toBe(first.id);
    const { jobs } = await notify.deliveries.list({ group: first.id });
    expect(jobs.map(({ id }) => id)).toEqual(first.deliveries);
    expect(jobs.map(({ data, key, sent }) => `${data.recipient.id} ${key} ${sent}`)).toEqual([
      'ada email no',
      'ada inbox no',
      'bob email no',
      'bob inbox no',
    ]);
  });

  test('someone whom an id, a topic and a selector all name gets one message, even if the resolver fails part-way', async () => {
    const pager = recorder();
    const asked = [];
    async function* resolveAudience(selector, { tenant }) {
      asked.push([selector, tenant]);
      for (let n = 0; n < 600; n += 1) yield `admin${n}`;
      if (asked.length === 1) throw new Error('The directory is down');
      yield* ['ada', 'bob', { id: 'eve', name: 'Eve' }];
    }
    const notify = await openNotify({ channels: { pager }, resolveAudience, backoff: 0 });
    const tenant = 'acme';
    await notify.subscriptions.add('post.7', ['ada', 'bob', 'cat', 'gone'], { tenant });
    await notify.subscriptions.add('post.7', 'stranger');
    await notify.subscriptions.remove('post.7', 'gone', { tenant });
    await notify.send({ topic: 'news', to: ['ada', 'topic:post.7', 'role:admin'], tenant });
    await (await notify.work()).idle();

    const reached = pager.sent.map(({ recipient }) => recipient.id);
    expect(reached.filter((id) => !id.startsWith('admin')).toSorted()).toEqual(['ada', 'bob', 'cat', 'eve']);
    expect(reached).toHaveLength(604);
    expect(asked).toEqual([['role:admin', tenant], asked[0]]);
  });

  test('cancelling stops waiting deliveries, and an audience in the middle of its expansion', async () => {
    const [reached, resume] = [latch(), latch()];
    async function* resolveAudience() {
      for (let n = 0; n < 5000; n += 1) {
        if (n === 700) reached.open();
        if (n === 700) await resume.opened;
        yield `user${n}`;
      }
    }
    const notify = await openNotify({ channels: { pager: recorder() }, resolveAudience });
    await notify.deliveries.pause();
    const worker = await notify.work();
    const { id } = await notify.send({ topic: 'news', to: ['ada', 'role:all'], tenant: 'acme' });
    await reached.opened;
    await expect(notify.cancel(id, { tenant: 'other' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(await notify.cancel(id, { tenant: 'acme' })).toEqual({ count: 501, skipped: 0 });
    resume.open();
    await worker.idle();
    expect(await notify.deliveries.counts()).toMatchObject({ ready: 0, cancelled: 501 });
  });

  test('cancelling takes parked deliveries and audiences too, so that no release sends them', async () => {
    const place = freshPlace();
    const old = await openNotify({}, place);
    const news = { topic: 'news', channels: ['pager'], digest: { window: 1 } };
    const { id } = await old.send({ ...news, to: ['ada', 'bob', 'role:all'], title: 'wrong' });
    await old.send({ ...news, to: 'ada', title: 'right' });
    const worker = await old.work();
    const parked = async () => (await old.client.health()).failures.reduce((sum, { count }) => sum + count, 0);
    await expect.poll(parked).toBe(4);
    await worker.stop();
    expect(await old.cancel(id)).toEqual({ count: 2, skipped: 0 });
    expect(await parked()).toBe(1);

    const pager = recorder();
    const next = await openNotify({ channels: { pager }, resolveAudience: () => ['cy'] }, place);
    expect(await next.client.queue('notification-audiences').release({ all: true })).toEqual({ count: 0, skipped: 0 });
    expect(await next.deliveries.release({ all: true })).toEqual({ count: 1, skipped: 0 });
    await (await next.work()).idle();
    expect(pager.sent).toMatchObject([{ title: 'right', recipient: { id: 'ada' } }]);
  });

  test('cancelling takes dead deliveries and audiences too, so that no bulk redrive sends them', async () => {
    const down = () => Promise.reject(new PermanentFailure('Down'));
    const notify = await openNotify({ channels: { pager: recorder(down) }, resolveAudience: down });
    const { id, deliveries } = await notify.send({ topic: 'news', to: ['ada', 'role:all'] });
    await (await notify.work()).idle();
    expect((await notify.client.health()).failures).toMatchObject([{ kind: 'rejected' }, { kind: 'rejected' }]);
    expect(await notify.cancel(id)).toEqual({ count: 1, skipped: 0 });
    for (const queue of [notify.deliveries, notify.client.queue('notification-audiences')])
      expect(await queue.redrive({ all: true })).toEqual({ count: 0, skipped: 0 });
    const job = await notify.deliveries.get(deliveries[0]);
    expect(job).toMatchObject({ state: 'cancelled', cause: undefined, attempts: 1, runs: [{ verdict: 'permanent' }] });
    expect((await notify.client.health()).failures).toEqual([]);
  });

  test('a notification that is cancelled while its resolver is still thinking reaches nobody', async () => {
    const [pager, asked, answer] = [recorder(), latch(), latch()];
    const resolveAudience = () => {
      asked.open();
      return answer.opened.then(() => ['ada', 'bob']);
    };
    const notify = await openNotify({ channels: { pager }, resolveAudience });
    const worker = await notify.work();
    const { id } = await notify.send({ topic: 'news', to: 'role:all' });
    await asked.opened;
    await notify.cancel(id);
    answer.open();
    await worker.idle();
    expect([pager.sent, (await notify.deliveries.list()).jobs]).toEqual([[], []]);
  });
});

describe('a channel that is not registered', () => {
  test('parks a delivery and every member of a digest untried, and release sends each once', async () => {
    const place = freshPlace();
    const old = await openNotify({ channels: { inbox: inbox() } }, place);
    const news = { topic: 'news', to: 'ada', channels: ['pager'] };
    await old.send({ ...news, title: 'alone' });
    for (const title of ['1', '2', '3']) await old.send({ ...news, title, digest: { window: 1 } });
    const worker = await old.work();
    await expect.poll(() => old.deliveries.counts()).toMatchObject({ parked: 4 });
    const { jobs } = await old.deliveries.list();
    expect(jobs.map(outcome)).toEqual(Array(4).fill('parked 0 no channel_not_registered'));
    expect((await old.client.health()).failures).toMatchObject([{ kind: 'misconfigured', count: 4, neverTried: 4 }]);
    expect(await alertsOf(old)).toEqual(['misconfigured']);
    await worker.stop();

    const pager = recorder();
    const next = await openNotify({ channels: { pager } }, place);
    const successor = await next.work();
    expect(await next.deliveries.release({ code: 'channel_not_registered' })).toEqual({ count: 4, skipped: 0 });
    await successor.idle();
    const messages = pager.sent.map(({ title, items }) => items?.map((item) => item.title).join() ?? title);
    expect(messages.toSorted()).toEqual(['1,2,3', 'alone']);
    expect((await next.deliveries.list()).jobs.map(outcome)).toEqual(Array(4).fill('succeeded 1 yes'));
  });

  test('a digest that is revived in parts puts every item in the inbox', async () => {
    const place = freshPlace();
    const old = await openNotify({}, place);
    const news = { topic: 'news', to: 'ada', channels: ['inbox'], digest: { window: 1 } };
    const first = await old.send({ ...news, title: 'A' });
    for (const title of ['B', 'C']) await old.send({ ...news, title });
    const worker = await old.work();
    await expect.poll(() => old.deliveries.counts()).toMatchObject({ parked: 3 });
    await worker.stop();
    await old.cancel(first.id);

    const next = await openNotify({ channels: { inbox: inbox() } }, place);
    const successor = await next.work();
    await next.deliveries.redrive(first.deliveries[0]);
    await successor.idle();
    await next.deliveries.release({ all: true });
    await successor.idle();
    const { items } = await next.inbox.list('ada');
    expect(items.map((digest) => digest.items.map(({ title }) => title).join())).toEqual(['B,C', 'A']);
  });

  test('parks nothing while another live worker has it', async () => {
    const place = freshPlace();
    const [pager, gate] = [recorder(() => gate.opened), latch()];
    const [old, next] = [await openNotify({}, place), await openNotify({ channels: { pager } }, place)];
    await next.work({ concurrency: 1 });
    await next.deliveries.override({ perLane: { maxRunning: false } });
    await old.work();
    const to = Array.from({ length: 20 }, (_, n) => `user${n}`);
    const delivering = deliver(old, { to, channels: ['pager'] });
    // The new worker's one slot is taken, so the old one is sure to meet some.
    await expect.poll(async () => (await old.deliveries.list()).jobs.some(({ runs }) => runs.length > 0)).toBe(true);
    gate.open();
    expect((await delivering).map(outcome)).toEqual(Array(20).fill('succeeded 1 yes'));
    expect(pager.sent).toHaveLength(20);
  });
});

describe('channels', () => {
  test('a server that answers 250, 550 and 450 gives delivered, dead after one attempt, and retried', async () => {
    const answers = { 'gone@example.com': [refuse(550)], 'busy@example.com': [refuse(450)] };
    const smtp = await startSmtp({ onRcptTo: ({ address }, _, done) => done(answers[address]?.shift()) });
    const notify = await openNotify({ channels: { email: email({ url: smtp.url, from }) }, backoff: 10 });
    await notify.work();
    const jobs = await deliver(notify, { to: [inline('ada'), inline('gone'), inline('busy'), 'nobody'] });
    expect(jobs.map(outcome)).toEqual([
      'succeeded 1 yes',
      'dead 1 no smtp_550',
      'succeeded 2 yes',
      'parked 0 no no_address',
    ]);
    expect(jobs[2].runs[0]).toMatchObject({ verdict: 'transient', sent: 'no' });
    expect(smtp.mails.flatMap(({ to }) => to).toSorted()).toEqual(['ada@example.com', 'busy@example.com']);
  });

  test('email goes out once while Slack fails and retries', async () => {
    const smtp = await startSmtp();
    const chat = await startReceiver(() => (chat.requests.length < 3 ? 500 : 200));
    const channels = { email: email({ url: smtp.url, from }), slack: slack({ url: chat.url, allow: LOOPBACK }) };
    const notify = await openNotify({ channels, backoff: 10 });
    await notify.work();
    expect((await deliver(notify, { to: inline('ada') })).map(outcome)).toEqual(['succeeded 1 yes', 'succeeded 3 yes']);
    expect(smtp.mails).toHaveLength(1);
  });

  test('a receiver that is down raises the transport alert, and not the misconfiguration one', async () => {
    const smtp = await startSmtp();
    smtp.close();
    const notify = await openNotify({ channels: { email: email({ url: smtp.url, from }) }, maxAttempts: 1 });
    await notify.work();
    const jobs = await deliver(notify, { to: Array.from({ length: 20 }, (_, n) => inline(`user${n}`)) });
    expect(new Set(jobs.map(outcome))).toEqual(new Set(['dead 1 no ECONNREFUSED']));
    expect(await alertsOf(notify)).toEqual(['transport_failing']);
  });

  test('one that hangs for many tenants leaves slots for the others, and spends no attempts on those who wait', async () => {
    const gate = latch();
    const [slow, quick] = [recorder(() => gate.opened), recorder()];
    const notify = await openNotify({ channels: { slow, quick } });
    const news = { topic: 'news', to: ['ada', 'bob'], channels: ['slow'] };
    await Promise.all(Array.from({ length: 30 }, (_, n) => notify.send({ ...news, tenant: `t${n}` })));
    await notify.work({ concurrency: 10 });
    await expect.poll(() => slow.sent.length).toBe(5);
    expect((await deliver(notify, { channels: ['quick'] })).map(outcome)).toEqual(['succeeded 1 yes']);
    expect(slow.sent).toHaveLength(5);
    gate.open();
    await expect.poll(() => notify.deliveries.counts()).toMatchObject({ succeeded: 61 });
    expect(new Set((await notify.deliveries.list()).jobs.map(outcome))).toEqual(new Set(['succeeded 1 yes']));
  });

  test('the inbox lists newest first, counts and marks, and a repeat adds nothing and leaves an item read', async () => {
    const notify = await openNotify({ channels: { inbox: inbox() } });
    const worker = await notify.work();
    const scope = { tenant: 'acme' };
    const ids = [];
    for (const title of ['1', '2', '3']) ids.push((await deliver(notify, { title, ...scope }))[0].id);
    const titles = ({ items }) => items.map(({ title, read }) => `${title}${read ? '' : '*'}`).join();
    expect(await notify.inbox.markRead('ada', ids[1])).toBe(false);
    expect(await notify.inbox.markRead('ada', ids[1], scope)).toBe(true);
    await notify.deliveries.redrive(ids[1]);
    await worker.idle();

    const page = await notify.inbox.list('ada', { ...scope, limit: 2 });
    expect(titles(page)).toBe('3*,2');
    expect(titles(await notify.inbox.list('ada', { ...scope, cursor: page.cursor }))).toBe('1*');
    expect(titles(await notify.inbox.list('ada', { ...scope, unread: true }))).toBe('3*,1*');
    expect([await notify.inbox.unreadCount('ada', scope), await notify.inbox.unreadCount('ada')]).toEqual([2, 0]);
    expect(await notify.inbox.remove('ada', ids[0], scope)).toBe(true);
    expect(await notify.inbox.markAllRead('ada', scope)).toBe(1);
    expect(titles(await notify.inbox.list('ada', scope))).toBe('3,2');
    expect(await notify.inbox.clear('ada', { ...scope, before: new Date(0) })).toBe(0);
    expect(await notify.inbox.clear('ada', scope)).toBe(2);
    await deliver(notify, scope);
    await expect.poll(() => notify.inbox.prune({ olderThan: 1 })).toBe(1);
    expect(await notify.inbox.unreadCount('ada', scope)).toBe(0);
  });
});

describe('digests', () => {
  test('200 concurrent sends from two processes, for two recipients and two keys, give four messages', async () => {
    const place = freshPlace();
    const { deliveries } = await openNotify({}, place);
    // The pause stands in for a window that outlasts the sends, however slow the machine is.
    await deliveries.pause();
    const program = new URL('programs/notifier.ts', import.meta.url);
    const fleet = ['one', 'two'].map((name) => startProgram(program, { ...place, name }));
    const allSaid = (word) =>
      expect.poll(() => fleet.every(({ messages }) => messages.includes(word)), { timeout: 50_000 });
    await allSaid('working').toBe(true);
    for (const { child } of fleet) child.send('go');
    await allSaid('sent').toBe(true);
    await deliveries.resume();

    await expect.poll(() => deliveries.counts()).toMatchObject({ succeeded: 200 });
    const sent = () => fleet.flatMap(({ messages }) => messages).filter(({ items }) => items);
    await expect.poll(() => sent().flatMap(({ items }) => items).length).toBe(200);
    const kinds = sent().map(({ to, items }) => `${to}: ${[...new Set(items.map((item) => item.to + item.key))]}`);
    expect(kinds.toSorted()).toEqual(['ada: adaa', 'ada: adab', 'bob: boba', 'bob: bobb']);
    expect(new Set(sent().flatMap(({ items }) => items.map(({ name, n }) => name + n))).size).toBe(200);
  });

  test('items that arrive as windows close are each in one digest, and a retry has the same id and members', async () => {
    const place = freshPlace();
    const failed = new Set();
    const pager = recorder(({ id }) => failed.size < failed.add(id).size && Promise.reject(new Error('Busy')));
    const fleet = await Promise.all([0, 1].map(() => openNotify({ channels: { pager }, backoff: 5 }, place)));
    await Promise.all(fleet.map((notify) => notify.work()));
    let count = 0;
    while (count < 60 || failed.size < 3)
      await fleet[count % 2].send({ topic: 'news', to: 'ada', data: count++, digest: { window: 5 } });
    await expect.poll(() => fleet[0].deliveries.counts()).toMatchObject({ succeeded: count });

    const tries = [...failed].map((id) => pager.sent.filter((one) => one.id === id).map(({ items }) => items));
    for (const [first, ...others] of tries) expect(others).toEqual([first]);
    const numbers = tries.flatMap(([items]) => items.map(({ data }) => data));
    expect(numbers.toSorted((one, other) => one - other)).toEqual([...Array(count).keys()]);
  });
});

test('an opt-out made after the send suppresses it untried, alone or in a digest, unless the topic is mandatory', async () => {
  const pager = recorder();
  const notify = await openNotify({ channels: { pager }, mandatory: ['security.*'] });
  const digest = { key: 'all', window: 1 };
  for (const more of [{}, { digest }])
    for (const topic of ['security.login', 'news']) await notify.send({ topic, to: 'ada', ...more });
  await notify.preferences.set({ recipient: 'ada', enabled: false });
  await notify.work();
  await expect
    .poll(async () => (await notify.deliveries.list()).jobs.map(outcome).join())
    .toBe(Array(2).fill('succeeded 1 yes,suppressed 0 no opted_out').join());
  expect(pager.sent.flatMap((one) => one.items ?? one).map(({ topic }) => topic)).toEqual(
    Array(2).fill('security.login'),
  );
});

test('deleting a recipient takes its preferences, subscriptions and inbox, and nothing of another tenant', async () => {
  const notify = await openNotify({ channels: { inbox: inbox() } });
  await notify.work();
  const everything = async (scope) => [
    (await notify.recipients.list(scope)).recipients.length,
    (await notify.preferences.list({ ...scope, recipient: 'ada' })).length,
    (await notify.subscriptions.subscribers('post.7', scope)).recipients.length,
    (await notify.subscriptions.topics('ada', scope)).topics.length,
    await notify.inbox.unreadCount('ada', scope),
  ];
  for (const scope of [{}, { tenant: 'acme' }]) {
    await notify.recipients.setMany([{ id: 'ada', ...scope }]);
    await notify.preferences.set({ recipient: 'ada', topic: 'ads', enabled: false, ...scope });
    await notify.subscriptions.add('post.7', 'ada', scope);
    await deliver(notify, scope);
  }
  expect([await notify.recipients.delete('ada'), await notify.recipients.delete('ada')]).toEqual([true, false]);
  expect([await everything({}), await everything({ tenant: 'acme' })]).toEqual([Array(5).fill(0), Array(5).fill(1)]);
});
