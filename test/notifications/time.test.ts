import { describe, expect, test } from 'vitest';
import { openTimed, outcome } from './outbox.ts';

const timeZone = 'Europe/Berlin';
const news = { topic: 'news', to: 'ada' };

async function arrival(now, preference, notification = {}) {
  const notify = await openTimed(now);
  await notify.recipients.set({ id: 'ada', timeZone });
  await notify.preferences.set({ recipient: 'ada', ...preference });
  await notify.send({ ...news, ...notification });
  await notify.clock.advance('8d');
  expect(notify.sent).toHaveLength(1);
  return notify.sent[0].at;
}

const iso = (time) => new Date(time).toISOString();

// In 2027, Berlin skips 02:00 to 03:00 on 28 March, and repeats that hour on 31 October.
describe('quiet hours', () => {
  test.each([
    ['before they start', '22:00', '07:00', '2027-01-10T21:59+01:00', '2027-01-10T21:59+01:00'],
    ['as they start', '22:00', '07:00', '2027-01-10T22:00+01:00', '2027-01-11T07:00+01:00'],
    ['after midnight', '22:00', '07:00', '2027-01-11T00:30+01:00', '2027-01-11T07:00+01:00'],
    ['as they end', '22:00', '07:00', '2027-01-11T07:00+01:00', '2027-01-11T07:00+01:00'],
    ['within one day', '12:00', '14:00', '2027-01-11T13:00+01:00', '2027-01-11T14:00+01:00'],
    ['on the short night', '22:00', '07:00', '2027-03-27T23:00+01:00', '2027-03-28T07:00+02:00'],
    ['on the long night', '22:00', '07:00', '2027-10-30T23:00+02:00', '2027-10-31T07:00+01:00'],
    ['in the repeated hour', '22:00', '07:00', '2027-10-31T02:15+01:00', '2027-10-31T07:00+01:00'],
    ['ending in the skipped hour', '22:00', '02:30', '2027-03-28T01:00+01:00', '2027-03-28T03:00+02:00'],
    ['starting in the skipped hour', '02:30', '07:00', '2027-03-28T03:10+02:00', '2027-03-28T07:00+02:00'],
    ['ending in the repeated hour', '22:00', '02:30', '2027-10-31T02:15+02:00', '2027-10-31T02:30+02:00'],
    ['that ended an hour ago by the same clock', '22:00', '02:30', '2027-10-31T02:15+01:00', '2027-10-31T02:15+01:00'],
    ['that began an hour ago by the same clock', '02:30', '07:00', '2027-10-31T02:15+01:00', '2027-10-31T07:00+01:00'],
  ])('%s', async (_, start, end, now, expected) => {
    expect(await arrival(now, { quietHours: { start, end } })).toBe(iso(expected));
  });

  test('cost no attempt, and a critical message skips both them and its digest', async () => {
    const notify = await openTimed('2027-01-10T23:00Z');
    await notify.preferences.set({ quietHours: { start: '22:00', end: '7:00' } });
    const [held] = (await notify.send({ ...news, title: 'held' })).deliveries;
    await notify.send({ ...news, title: 'now', severity: 'critical', digest: { every: 'day' } });
    await notify.clock.advance('1h');
    expect(notify.sent.map(({ title, items }) => [title, items])).toEqual([['now', undefined]]);
    expect(outcome(await notify.deliveries.get(held))).toBe('scheduled 0 no');
  });

  test(`gather a night's windows into one digest`, async () => {
    const notify = await openTimed('2027-01-10T23:00Z');
    await notify.preferences.set({ quietHours: { start: '22:00', end: '07:00' } });
    for (let hour = 0; hour < 9; hour += 1) {
      if (hour < 5) await notify.send({ ...news, digest: { window: '10m' } });
      await notify.clock.advance('1h');
    }
    expect(notify.sent.map(({ at, items }) => [at, items.length])).toEqual([[iso('2027-01-11T07:00Z'), 5]]);
  });
});

describe('digests', () => {
  test.each([
    ['across midnight', { every: 'day' }, '2027-01-10T23:30+01:00', '2027-01-11T09:00+01:00'],
    ['at midnight', { every: 'day', at: '00:00' }, '2027-01-10T23:30+01:00', '2027-01-11T00:00+01:00'],
    ['over the short night', { every: 'day' }, '2027-03-27T09:00+01:00', '2027-03-28T09:00+02:00'],
    ['over the long night', { every: 'day' }, '2027-10-30T09:00+02:00', '2027-10-31T09:00+01:00'],
    ['in the skipped hour', { every: 'day', at: '02:30' }, '2027-03-27T12:00+01:00', '2027-03-28T03:00+02:00'],
    ['once in the repeated hour', { every: 'day', at: '02:30' }, '2027-10-31T02:10+01:00', '2027-11-01T02:30+01:00'],
    ['weekly', { every: 'week' }, '2027-03-24T12:00+01:00', '2027-03-29T09:00+02:00'],
    [
      'on a chosen day',
      { every: 'week', on: 'sunday', at: '18:00' },
      '2027-03-24T12:00+01:00',
      '2027-03-28T18:00+02:00',
    ],
  ])(`fall due in the recipient's time zone %s`, async (_, digest, now, expected) => {
    expect(await arrival(now, { digest })).toBe(iso(expected));
  });

  test('count their window from the first item, are bounded, and take nothing that was sent for later', async () => {
    const notify = await openTimed('2027-01-10T12:00Z', { maxBundle: 3 });
    const digest = { window: '10m' };
    await notify.send({ ...news, title: 'later', digest, delay: '1h' });
    for (const title of ['1', '2', '3', '4']) {
      await notify.send({ ...news, title, body: `Body ${title}`, digest });
      await notify.clock.advance('1m');
    }
    await notify.clock.advance('2h');
    expect(notify.sent.map(({ at, title, body }) => [at.slice(11, 16), title, body])).toEqual([
      ['12:10', '3 notifications', '1\nBody 1\n\n2\nBody 2\n\n3\nBody 3'],
      ['12:13', '4', 'Body 4'],
      ['13:10', 'later', ''],
    ]);
  });

  test('gather items that were sent with the same delay, and send none early', async () => {
    const notify = await openTimed('2027-01-10T12:00Z');
    for (const delay of ['1h', '1h', '1h', '70m']) {
      await notify.send({ ...news, delay, digest: { window: '10m' } });
      await notify.clock.advance('1m');
    }
    await notify.clock.advance('2h');
    expect(notify.sent.map(({ at, items }) => `${at.slice(11, 16)} ${items.length}`)).toEqual(['13:10 3', '13:23 1']);
  });

  test('keep a long window that is preferred for one topic apart from a short one for another', async () => {
    const notify = await openTimed('2027-01-10T12:00Z');
    await notify.preferences.set({ topic: 'ads', digest: { window: '6h' } });
    await notify.preferences.set({ topic: 'comment.*', digest: { window: '10m' } });
    for (const topic of ['ads', 'comment.new', 'comment.liked']) await notify.send({ ...news, topic });
    await notify.clock.advance('7h');
    expect(notify.sent.map(({ at, items }) => `${at.slice(11, 16)} ${items.length}`)).toEqual(['12:10 2', '18:00 1']);
  });

  test(`follow the recipient's wish over the sender's, and the sender's over the tenant's`, async () => {
    const notify = await openTimed('2027-01-10T12:00Z');
    await notify.preferences.set({ digest: { every: 'day' } });
    await notify.preferences.set({ recipient: 'ada', digest: false });
    await notify.send({ topic: 'a', to: ['ada', 'bob'], digest: { window: '1h' } });
    for (const topic of ['b', 'c']) await notify.send({ topic, to: 'bob' });
    await notify.clock.advance('1d');
    expect(notify.sent.map(({ at, recipient, items }) => [at.slice(11, 16), recipient.id, items?.length])).toEqual([
      ['12:00', 'ada', undefined],
      ['13:00', 'bob', 1],
      ['09:00', 'bob', 2],
    ]);
  });
});
