import { expect, test } from 'vitest';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { PermanentFailure, TransientFailure, Undeliverable } from '../../src/index.ts';
import { memoryClient, serve } from '../server/http.ts';
import { many } from '../support/clients.ts';
import { LOOPBACK, startReceiver } from '../support/receiver.ts';
import { button, card, confirm, go, rows, shows, useBrowser } from './page.ts';

const { visit } = useBrowser();

const closed = (page) => page.locator('dialog').waitFor({ state: 'detached' });

const FAILURES = { parked: Undeliverable, dead: PermanentFailure, scheduled: TransientFailure };
const LANES = [{ tenant: 'acme', key: 'eu' }, { key: 'eu' }, { tenant: 'acme', key: 'us' }];

/** A parked, a dead and a retrying job in each of three lanes, and no worker left to move them on. */
async function failedJobs(queue) {
  const worker = await queue.work((job) => {
    job.note({ sent: job.key === 'us' ? 'yes' : 'no' });
    throw new FAILURES[job.data]('No', { code: job.key });
  });
  await queue.addMany(
    Object.keys(FAILURES).flatMap((state) =>
      LANES.map((lane, at) => {
        const name = `${state}-${at}`;
        return { data: state, ...lane, group: `g${at}`, unique: name, idempotencyKey: name };
      }),
    ),
  );
  await worker.idle();
  await worker.stop();
  return (await queue.list()).jobs;
}

/** What to put in the form, and the jobs that it stands for. */
const searches = (state, kind) => [
  [{ State: state }, (job) => job.state === state],
  [{ Kind: kind }, (job) => job.kind === kind],
  [{ Sent: 'yes' }, (job) => job.sent === 'yes'],
  [{ Tenant: 'acme' }, (job) => job.tenant === 'acme'],
  [{ 'Lane key': 'eu' }, (job) => job.key === 'eu'],
  [{ 'Lane key': 'eu', Lanes: 'true' }, (job) => job.key === 'eu' && !job.tenant],
  [{ Group: 'g2' }, (job) => job.group === 'g2'],
  [{ Code: 'us' }, (job) => job.error.code === 'us'],
  [{ Tenant: 'acme', 'Unique name': 'scheduled-0' }, (job) => job.unique === 'scheduled-0'],
  [{ 'Idempotency key': `${state}-1` }, (job) => job.idempotencyKey === `${state}-1`],
];

test.each([
  ['Release', 'parked', 'misconfigured'],
  ['Redrive', 'dead', 'rejected'],
  ['Cancel', 'scheduled', 'transport'],
  ['Remove', 'dead', 'rejected'],
])('%s changes just the jobs that match, with each search field', { timeout: 180_000 }, async (verb, state, kind) => {
  const client = await memoryClient();
  const page = await visit((await serve(client)).url);
  const [form, dialog] = [page.locator('form.search'), page.locator('dialog')];
  for (const [at, [fields, matches]] of searches(state, kind).entries()) {
    const queue = client.queue(`q${at}`, { backoff: '1h' });
    const before = await failedJobs(queue);
    const wanted = before.filter((job) => matches(job) && (verb === 'Remove' || job.state === state));
    await go(page, `#/queues/q${at}/jobs`);
    await card(page, 'All jobs').waitFor();
    for (const [label, value] of Object.entries(fields)) {
      const input = form.getByLabel(label, { exact: true });
      await (['State', 'Kind', 'Sent', 'Lanes'].includes(label) ? input.selectOption(value) : input.fill(value));
    }
    await button(form, 'Search').click();
    await rows(card(page, 'Matching jobs')).toBe(before.filter(matches).length);
    await button(page, `${verb}…`).click();
    const { Lanes: _, ...named } = fields;
    for (const [label, value] of Object.entries(named)) await shows(dialog).toContain(`${label}\n${value}`);
    // Only an unfinished job holds a unique name, so that field finds nothing to revive.
    expect(wanted.length === 0, JSON.stringify(fields)).toBe('Unique name' in fields && /^Re[ld]/.test(verb));
    await button(
      dialog,
      wanted.length ? `${verb} ${wanted.length} job${wanted.length > 1 ? 's' : ''}` : 'Close',
    ).click();
    await dialog.waitFor({ state: 'detached' });
    const after = new Map((await queue.list()).jobs.map((job) => [job.id, job.state]));
    expect(before.filter((job) => after.get(job.id) !== job.state)).toEqual(wanted);
  }
});

async function rejecting(count) {
  const client = await memoryClient();
  const queue = client.queue('mail');
  const handler = { rejects: true, runs: 0 };
  const worker = await queue.work(() => {
    handler.runs += 1;
    if (handler.rejects) throw new PermanentFailure('Bad address');
  });
  const older = await queue.addMany(many(count, () => ({ delay: '1h' })));
  const dead = await queue.addMany(many(count, () => ({ tenant: 'acme' })));
  await worker.idle();
  return { queue, worker, handler, older, dead, url: (await serve(client)).url };
}

test('a bulk action leaves the older jobs that came to match after its count', async () => {
  const { queue, worker, older, url } = await rejecting(5);
  const page = await visit(`${url}/#/queues/mail/jobs?state=dead`);
  await button(page, 'Remove…').click();
  await button(page, 'Remove 5 jobs').waitFor();
  await queue.update({ state: 'scheduled' }, { delay: 0 });
  await worker.idle();
  expect((await queue.counts()).dead).toBe(10);
  await button(page, 'Remove 5 jobs').click();
  await page.getByText('Removed 5 jobs.').waitFor();
  expect((await queue.list()).jobs.map(({ id }) => id)).toEqual(older.map(({ id }) => id));
});

test('an action on a job that has changed since it was offered is refused', async () => {
  const { queue, worker, handler, dead, url } = await rejecting(1);
  const page = await visit(`${url}/#/queues/mail/jobs/${dead[0].id}`);
  await button(page, 'Redrive…').click();
  await button(page, 'Redrive 1 job').waitFor();
  handler.rejects = false;
  await queue.redrive(dead[0].id);
  await worker.idle();
  await button(page, 'Redrive 1 job').click();
  await shows(page.getByRole('alert')).toMatch(/This was refused.*changed/s);
  expect(await button(page, 'Redrive 1 job').count()).toBe(0);
  await worker.idle();
  expect(handler.runs).toBe(2);
});

test('a confirmation names its filter, waits for typed text to be searched for, and closes on Back', async () => {
  const { url } = await rejecting(2);
  const page = await visit(`${url}/#/queues/mail/jobs?state=dead`);
  await button(page, 'Remove…').click();
  await shows(page.getByRole('dialog')).toMatch(/Queue\s+mail\s+Tenant\s+every tenant\s+State\s+dead/);
  await page.keyboard.press('Escape');
  await page.getByLabel('Tenant').fill('acme');
  await expect.poll(() => button(page, 'Remove…').isDisabled()).toBe(true);
  await page.keyboard.press('Enter');
  await button(page, 'Remove…').click();
  await shows(page.getByRole('dialog')).toMatch(/Tenant\s+acme/);
  await page.goBack();
  await closed(page);
  await expect.poll(() => page.getByLabel('Tenant').inputValue()).toBe('');
});

test('a confirmation that is opened before the last has reported its closing stays open', async () => {
  const { url } = await rejecting(2);
  const page = await visit(`${url}/#/queues/mail/jobs?state=dead`);
  await button(page, 'Remove…').click();
  await button(page, 'Remove 2 jobs').waitFor();
  await page.locator('dialog').evaluate((dialog) => {
    const reported = new Promise((resolve) => dialog.addEventListener('close', resolve));
    dialog.close();
    [...document.querySelectorAll('button')].find(({ textContent }) => textContent === 'Redrive…').click();
    return reported.then(() => {});
  });
  await shows(page.getByRole('dialog')).toContain('Redrive 2 jobs');
});

test('when the reply to an action is lost, it says that the outcome is unknown and offers no repeat', async () => {
  const { queue, url } = await rejecting(3);
  const page = await visit(`${url}/#/queues/mail/jobs?state=dead`);
  await button(page, 'Remove…').click();
  await button(page, 'Remove 3 jobs').waitFor();
  await page.route('**/remove', (route) => route.fetch().then(() => route.abort()));
  await button(page, 'Remove 3 jobs').click();
  await shows(page.getByRole('alert')).toContain('This may or may not have been done');
  expect(await page.getByRole('dialog').getByRole('button').allInnerTexts()).toEqual(['Close']);
  expect((await queue.counts()).dead).toBe(0);
  await page.getByText('No job matches').waitFor();
});

test(`a lane's link lists that lane's jobs alone`, async () => {
  const client = await memoryClient();
  const queue = client.queue('mail');
  await queue.addMany([{ tenant: 'acme' }, ...LANES].map((lane) => ({ data: {}, ...lane })));
  const page = await visit(`${(await serve(client)).url}/#/queues/mail/lanes`);
  for (const name of ['eu', 'acme']) {
    await card(page, 'All lanes').getByRole('link', { name, exact: true }).click();
    await rows(card(page, 'Matching jobs')).toBe(1);
    await confirm(page, 'Remove…', 'Remove 1 job');
    await page.getByText('No job matches').waitFor();
    await page.goBack();
  }
  expect((await queue.list()).jobs).toMatchObject([LANES[0], LANES[2]]);
});

test(`a tenant's disabled endpoint is tested, releases what Enable offered, and has its deliveries redriven`, async () => {
  const client = await memoryClient();
  const hooks = webhooks(client, { allow: LOOPBACK, verdicts: { 404: 'undeliverable', 400: 'permanent' } });
  const worker = await hooks.work();
  let status;
  const { url } = await startReceiver(() => ({ status, body: 'From the receiver' }));
  const { id } = await hooks.endpoints.create({ url, tenant: 'acme' });
  async function publish(count, answer) {
    status = answer;
    for (let n = 0; n < count; n++) await hooks.publish({ type: 'order.paid', data: n, tenant: 'acme' });
    await worker.idle();
  }
  await publish(1, 400);
  await publish(4, 404);
  await hooks.endpoints.disable(id);
  await publish(3, 200);
  await hooks.deliveries.lane({ tenant: 'acme', key: id }).pause();
  const page = await visit(`${(await serve(client, { webhooks: hooks })).url}/#/endpoints/${id}?tenant=acme`);

  await confirm(page, 'Send a test…', 'Send 1 event');
  await shows(page.getByRole('dialog')).toMatch(/The receiver answered 200.*From the receiver/s);
  await button(page, 'Close').click();

  expect((await hooks.deliveries.counts()).parked).toBe(7);
  await button(page, 'Enable…').click();
  await page.getByLabel('Release its 3 parked deliveries').waitFor();
  await button(page, 'Enable').click();
  await page.getByText('released 3 deliveries').waitFor();
  expect((await hooks.deliveries.counts()).parked).toBe(4);

  await confirm(page, 'Redrive…', 'Redrive 1 job');
  await closed(page);
  await confirm(page, 'Release…', 'Release 4 jobs');
  await closed(page);
  await confirm(page, 'Cancel…', 'Cancel 8 jobs');
  await page.getByText('Cancelled 8 jobs.').waitFor();
});

test('the data of a parked job is mended, and the job released, from one dialog', async () => {
  const client = await memoryClient();
  const queue = client.queue('mail');
  const worker = await queue.work(({ data }) => data.to ?? Promise.reject(new Undeliverable('No address')));
  const { id } = await queue.add({});
  await worker.idle();
  const page = await visit(`${(await serve(client)).url}/#/queues/mail/jobs/${id}`);
  await button(page, 'Edit…').click();
  await page.getByLabel('Data, as JSON').fill('{ "to": "ops" }');
  await page.getByLabel('Then release it').check();
  await button(page, 'Save').click();
  await button(page, 'Release 1 job').click();
  await shows(card(page, 'Result')).toContain('ops');
});

test('a tenant is paused and limited, and a shared limit is raised', async () => {
  const client = await memoryClient();
  await client.limit('smtp', { rate: { limit: 1, per: '1h' } });
  const queue = client.queue('mail', { limits: ['smtp'] });
  await queue.addMany(many(30, (n) => ({ tenant: `t${10 + n}` })));
  const page = await visit(`${(await serve(client)).url}/#/queues/mail/tenants`);
  await rows(card(page, 'All tenants')).toBe(25);
  await button(page, 'Next').click();
  const row = card(page, 'All tenants').getByRole('row', { name: 't39' });
  await button(row, 'Pause…').click();
  await button(page, 'Pause').click();
  await closed(page);
  await button(row, 'Limit…').click();
  await page.getByLabel('Running at once').fill('2');
  await page.getByLabel('Starts in each period').fill('none');
  await button(page, 'Save').click();
  await shows(card(page, 'Closed tenants')).toMatch(/t39\s+paused\s+own limits: 2 at once, any rate/);
  expect(await queue.tenant('t39').policy()).toMatchObject({ paused: true, override: { maxRunning: 2, rate: false } });
  await go(page, '#/queues/mail/lanes?status=closed');
  await shows(card(page, 'Matching lanes')).toMatch(/t39\s+tenant paused/);

  await queue.work(() => {});
  await go(page, '#/queues/mail');
  await page.getByRole('link', { name: 'wait for the shared limit “smtp”, which is at its rate' }).click();
  await shows(card(page, 'All limits')).toMatch(/smtp.*1 of 1 per 1 h.*mail/s);
  await button(page, 'Change…').click();
  await page.getByLabel('Starts in each period').fill('1000');
  await button(page, 'Save').click();
  await expect.poll(async () => (await queue.counts()).succeeded).toBe(29);
  await go(page, '#/queues/mail');
  await shows(card(page, 'Wait and run times')).toMatch(/Longest wait\s+\d.*Longest run\s+\d/s);
});
