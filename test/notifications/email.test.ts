import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { email } from '../../src/delivery/notifications/index.ts';
import { certificate } from '../support/certificate.ts';
import { startSocketServer } from '../support/receiver.ts';
import { refuse, startSmtp } from '../support/smtp.ts';
import { deliver, IN_MEMORY, openNotify, openTimed, outcome } from './outbox.ts';

const PASSWORD = 'p@ss word/1';
const withLogin = (url) => url.replace('//', `//shop:${encodeURIComponent(PASSWORD)}@`);

async function openMailer(settings, options = {}) {
  const channels = { email: email({ from: 'Shop <shop@example.com>', ...settings }) };
  const notify = await openNotify({ channels, maxAttempts: 1, ...options }, IN_MEMORY);
  await notify.work();
  const mail = async (given = {}) => (await deliver(notify, { to: { email: 'ada@example.com' }, ...given }))[0];
  return { ...notify, mail };
}

const refusing = (hook, status) => ({ [hook]: (...given) => given.at(-1)(refuse(status, `Not ${PASSWORD}`)) });

test.each([
  ['421 as the greeting', refusing('onConnect', 421), 'dead 1 no smtp_421', 'transient'],
  ['454 to the login', refusing('onAuth', 454), 'dead 1 no smtp_454', 'transient'],
  ['a wrong password', refusing('onAuth', 535), 'parked 0 no smtp_535', 'undeliverable'],
  ['530 to the sender', refusing('onMailFrom', 530), 'parked 0 no smtp_530', 'undeliverable'],
  ['553 to the sender', refusing('onMailFrom', 553), 'parked 0 no smtp_553', 'undeliverable'],
  ['451 to the sender', refusing('onMailFrom', 451), 'dead 1 no smtp_451', 'transient'],
  ['530 to the recipient', refusing('onRcptTo', 530), 'parked 0 no smtp_530', 'undeliverable'],
  ['a size limit', { size: 10 }, 'dead 1 no EMESSAGE', 'permanent'],
  ['451 to the message', { afterData: () => refuse(451) }, 'dead 1 yes smtp_451', 'transient'],
  ['554 to the message', { afterData: () => refuse(554) }, 'dead 1 yes smtp_554', 'permanent'],
  ['a connection dropped after the message', { afterData: () => 'drop' }, 'dead 1 maybe ECONNECTION', 'transient'],
])('%s', async (_, server, expected, verdict) => {
  const smtp = await startSmtp({ onAuth: (_login, _session, done) => done(null, { user: 1 }), ...server });
  const job = await (await openMailer({ url: withLogin(smtp.url) })).mail();
  expect([outcome(job), job.runs[0].verdict]).toEqual([expected, verdict]);
  expect(smtp.mails).toHaveLength(job.sent === 'no' ? 0 : 1);
  expect(JSON.stringify(job)).not.toContain(PASSWORD);
});

const replying = (hook, reply) => {
  const refusal = () => refuse(Number(reply.slice(0, 3)), reply.slice(4));
  return hook === 'afterData' ? { afterData: refusal } : { [hook]: (...given) => given.at(-1)(refusal()) };
};

test.each([
  ['onRcptTo', '550 5.7.1 Relaying denied', 'parked 0 no'],
  ['onRcptTo', '554 5.7.1 <ada@example.com>: Relay access denied', 'parked 0 no'],
  ['onRcptTo', '550 relay not permitted', 'parked 0 no'],
  ['onRcptTo', '554 5.7.1 Client host rejected: Access denied', 'parked 0 no'],
  ['onRcptTo', '553 5.7.1 <shop@example.com>: Sender address rejected: not owned by user', 'parked 0 no'],
  ['onRcptTo', '550 5.1.1 <shop@example.com>: Sender address rejected: User unknown', 'parked 0 no'],
  ['onRcptTo', '550 5.1.8 Access denied', 'parked 0 no'],
  ['afterData', '550 5.7.26 Unauthenticated email is not accepted', 'parked 1 yes'],
  ['afterData', '554 Message rejected: Email address is not verified', 'parked 1 yes'],
  ['afterData', '550 The from address does not match a verified Sender Identity', 'parked 1 yes'],
  ['afterData', '554 Access denied: User arn is not authorized to perform ses:SendRawEmail', 'parked 1 yes'],
  ['afterData', '554 Message rejected: Sending suspended for this account', 'parked 1 yes'],
  ['afterData', '550 5.7.0 Mail Sending denied', 'parked 1 yes'],
  ['onRcptTo', '550 5.1.1 Recipient address rejected: User unknown in relay recipient table', 'dead 1 no'],
  ['onRcptTo', '550 <relay@sender.example> is unknown', 'dead 1 no'],
  ['onRcptTo', '554 5.7.1 Recipient address rejected: Access denied', 'dead 1 no'],
  ['onRcptTo', '552 5.2.2 The account is over quota', 'dead 1 no'],
  ['afterData', '550 5.7.1 This message is likely unsolicited', 'dead 1 yes'],
  ['afterData', '552 5.3.4 Message size exceeds the sending limit', 'dead 1 yes'],
])('%s: %s is %s', async (hook, reply, expected) => {
  const smtp = await startSmtp(replying(hook, reply));
  const job = await (await openMailer({ url: smtp.url }, { maxAttempts: 2 })).mail();
  expect(outcome(job)).toBe(`${expected} smtp_${reply.slice(0, 3)}`);
});

test.each([
  ['onMailFrom', '550 5.4.5 Daily quota exceeded', true],
  ['onRcptTo', '550 5.4.5 Daily quota exceeded', true],
  ['afterData', '550 5.4.5 Daily quota exceeded', true],
  ['afterData', '550 5.7.1 Daily SMTP relay limit exceeded for customer', true],
  ['afterData', '554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException', true],
  ['afterData', '454 Throttling failure: Maximum sending rate exceeded', true],
  ['onRcptTo', '452 4.2.2 The account is over its daily quota', false],
  ['onRcptTo', '450 4.1.8 Sender address rejected: Domain not found', false],
])('%s: %s is transient, and holds the lane: %s', async (hook, reply, held) => {
  const smtp = await startSmtp(replying(hook, reply));
  const mailer = await openMailer({ url: smtp.url }, { backoff: '1h' });
  const job = await mailer.mail();
  const { lanes } = await mailer.deliveries.lanes();
  expect([job.runs[0].verdict, lanes.some(({ closed }) => closed)]).toEqual(['transient', held]);
});

test('a login that the server does not offer parks the mail unsent', async () => {
  const smtp = await startSmtp({ disabledCommands: ['AUTH', 'STARTTLS'] });
  const job = await (await openMailer({ url: withLogin(smtp.url) })).mail();
  expect([outcome(job), job.error.message, smtp.mails]).toEqual([
    'parked 0 no EAUTH',
    expect.stringMatching('no AUTH'),
    [],
  ]);
});

test('each tenant may have a server and a sender of its own', async () => {
  const servers = { acme: await startSmtp(), globex: await startSmtp(), initech: { url: `smtp://a:${PASSWORD}@b` } };
  const mailer = await openMailer({
    url: async ({ tenant }) => servers[tenant]?.url,
    from: ({ tenant }) => `hello@${tenant}.example`,
    replyTo: ({ tenant }) => (tenant === 'acme' ? 'help@acme.example' : undefined),
  });
  const jobs = [];
  for (const tenant of ['acme', 'globex', 'acme', 'initech', 'unknown']) jobs.push(await mailer.mail({ tenant }));
  expect(jobs.map(outcome)).toEqual([
    ...Array(3).fill('succeeded 1 yes'),
    ...Array(2).fill('parked 0 no invalid_sender'),
  ]);
  const senders = ({ mails }) => mails.map(({ headers }) => [headers.from, headers['reply-to']]);
  expect(senders(servers.acme)).toEqual(Array(2).fill(['hello@acme.example', 'help@acme.example']));
  expect([senders(servers.globex), servers.acme.connections()]).toEqual([[['hello@globex.example', undefined]], 1]);
  expect(JSON.stringify(jobs)).not.toContain(PASSWORD);
});

test('attachments arrive byte for byte, under their names and types', async () => {
  const smtp = await startSmtp();
  const scan = randomBytes(500_001);
  const attachments = [
    { filename: 'scan.pdf', content: scan },
    { filename: 'Grüße "1".csv', content: 'a;ü\nb\r\n' },
    { filename: 'empty', content: '', contentType: 'application/x-nothing' },
    { filename: 'forwarded.eml', content: 'Subject: Hello\n\nText' },
  ];
  expect(outcome(await (await openMailer({ url: smtp.url })).mail({ body: 'See', attachments }))).toBe(
    'succeeded 1 yes',
  );
  const [{ raw, headers }] = smtp.mails;
  const parts = raw.split(`--${/boundary="(.*)"/.exec(headers['content-type'])[1]}`).slice(2, -1);
  const contents = parts.map((part) => Buffer.from(part.slice(part.indexOf('\r\n\r\n')), 'base64'));
  expect(contents.map((content, at) => content.equals(Buffer.from(attachments[at].content)))).toEqual([
    true,
    true,
    true,
    true,
  ]);
  expect(parts[3]).toMatch(/application\/octet-stream.*filename=forwarded.eml/s);
  expect(parts[0]).toMatch(/application\/pdf.*attachment; filename=scan.pdf/s);
  expect(parts[1]).toMatch(/text\/csv; charset=utf-8.*utf-8''Gr%C3%BC%C3%9Fe%20%221%22.csv/s);
});

test('a connection dropped before the message, or a server that never greets, has sent nothing', async () => {
  const smtp = await startSmtp({ onRcptTo: () => smtp.dropAll() });
  expect(outcome(await (await openMailer({ url: smtp.url })).mail())).toBe('dead 1 no ECONNECTION');
  const silent = await startSocketServer(() => {});
  const channels = { email: email({ url: `smtp://127.0.0.1:${silent.port}`, from: 'shop@example.com' }) };
  const notify = await openTimed('2027-01-10T12:00Z', { channels, maxAttempts: 1, timeout: '1m' });
  const [id] = (await notify.send({ topic: 'news', to: { email: 'ada@example.com' }, title: 'Hello' })).deliveries;
  await expect.poll(silent.connections).toBe(1);
  await notify.clock.advance('1m');
  expect(outcome(await notify.deliveries.get(id))).toBe('dead 1 no timeout');
});

test('STARTTLS is used when offered, checks the certificate, and parks when required and missing', async () => {
  const { key, cert } = certificate('127.0.0.1');
  const [secure, plain] = [await startSmtp({ key, cert, disabledCommands: [] }), await startSmtp()];
  const attempt = async (settings) => outcome(await (await openMailer(settings)).mail());
  expect(await attempt({ url: secure.url })).toMatch(/^dead 1 no /);
  expect(await attempt({ url: secure.url, ca: cert })).toBe('succeeded 1 yes');
  expect(await attempt({ url: plain.url, requireTLS: true })).toBe('parked 0 no smtp_500');
  expect([secure.mails.map((mail) => mail.secure), plain.mails]).toEqual([[true], []]);
});

test('a retry has the same Message-ID, and the mail offers one-click unsubscribe', async () => {
  const logins = [];
  const smtp = await startSmtp({
    afterData: () => (smtp.mails.length === 1 ? 'drop' : undefined),
    onAuth: ({ password }, _, done) => done(null, { user: logins.push(password) }),
  });
  const options = { maxAttempts: 2, backoff: 0, unsubscribeUrl: 'https://shop.test/stop' };
  const mailer = await openMailer({ url: withLogin(smtp.url) }, options);
  const job = await mailer.mail();
  expect(smtp.mails.map(({ headers }) => headers['message-id'])).toEqual(Array(2).fill(`<${job.id}@example.com>`));
  expect(logins).toEqual([PASSWORD, PASSWORD]);

  const { headers } = smtp.mails[1];
  expect(headers['list-unsubscribe-post']).toBe('List-Unsubscribe=One-Click');
  const request = { method: 'POST', body: headers['list-unsubscribe-post'] };
  await mailer.handleUnsubscribe(new Request(headers['list-unsubscribe'].slice(1, -1), request));
  expect(outcome(await mailer.mail())).toBe('suppressed 0 no opted_out');
});

test('a connection is kept, one that the server closed costs no attempt, and closing leaves none open', async () => {
  const smtp = await startSmtp();
  const mailer = await openMailer({ url: smtp.url });
  const jobs = [await mailer.mail(), await mailer.mail()];
  expect(smtp.connections()).toBe(1);
  smtp.dropAll();
  expect([...jobs, await mailer.mail()].map(outcome)).toEqual(Array(3).fill('succeeded 1 yes'));
  await mailer.client.close();
  await expect.poll(() => smtp.sockets.size, { timeout: 3000 }).toBe(0);
});

test.each([
  ['Hi\r\nBcc: eve@example.com', 'Hi Bcc: eve@example.com'],
  ['=?utf-8?B?SGk=?= <b>', '=?utf-8?B?SGk=?= <b>'],
  ['x'.repeat(999), 'x'.repeat(999)],
])('subject %# stays text', async (title, subject) => {
  const smtp = await startSmtp();
  await (await openMailer({ url: smtp.url })).mail({ title, body: '\r\n.\r\nQUIT\r\n' });
  const [{ to, headers, raw }] = smtp.mails;
  const decoded = headers.subject.replace(/=\?UTF-8\?B\?(.*?)\?= ?/gi, (_, word) => atob(word));
  expect([decoded, to, headers.bcc]).toEqual([subject, ['ada@example.com'], undefined]);
  expect(raw).toContain('QUIT');
  expect(Math.max(...raw.split('\r\n').map((line) => line.length))).toBeLessThan(100);
});

test.each([
  [{ url: `smtp://shop:se/cret@mail.test` }, 'Percent-encode'],
  [{ url: 'https://shop:secret@mail.test' }, 'smtp://'],
  [{ from: 'a@example.com, b@example.com' }, 'from must be one address'],
])('%j is refused without being repeated', (given, cause) => {
  const make = () => email({ url: 'smtp://mail.test', from: 'a@example.com', ...given });
  expect(make).toThrow(cause);
  expect(make).not.toThrow('cret');
});
