import express from 'express';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { PermanentFailure, TransientFailure, Undeliverable } from '../../src/index.ts';
import { createHandler } from '../../src/server/index.ts';
import { listen, memoryClient, OPERATOR, serve } from '../server/http.ts';
import { latch, many } from '../support/clients.ts';
import { LOOPBACK, startReceiver } from '../support/receiver.ts';
import { launchBrowser } from './browser.ts';
import { buildDashboard } from './built.ts';

let browser;
beforeAll(async () => {
  buildDashboard();
  browser = await launchBrowser();
}, 300_000);
afterAll(() => browser?.close());

/** A page that fails its test on a script error, a breach of its policy or a request to any other server. */
async function visit(url, options = {}) {
  const page = await browser.newPage(options);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && faults.push(line.text()));
  page.on('request', (sent) => new URL(sent.url()).origin !== new URL(url).origin && faults.push(sent.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

const button = (within, name) => within.getByRole('button', { name, exact: true });
const shows = (locator) => expect.poll(() => locator.innerText());

/** Twelve parked jobs, three rejected and five in backoff. Once `hosts.ams` is set, the parked ones can run. */
async function incident(client) {
  const queue = client.queue('cache-purge', { backoff: '1h' });
  const hosts = {};
  const worker = await queue.work(async ({ key }) => {
    if (key === 'fra') throw new PermanentFailure('Invalid signature', { code: 'bad_signature' });
    if (key === 'nyc') throw new TransientFailure('Connection refused', { code: 'ECONNREFUSED', sent: 'no' });
    if (!hosts[key]) throw new Undeliverable('Region hostname not configured', { code: 'no_hostname' });
    await hosts[key];
  });
  const added = await queue.addMany(
    Object.entries({ ams: 12, fra: 3, nyc: 5 }).flatMap(([key, count]) => many(count, () => ({ key, tenant: key }))),
  );
  await worker.idle();
  return { queue, hosts, ids: added.map(({ id }) => id) };
}

test('the first screen separates parked, rejected and retrying jobs, and the parked ones are released and drain', async () => {
  const client = await memoryClient();
  const { queue, hosts, ids } = await incident(client);
  const page = await visit((await serve(client)).url);

  const panel = (name) => page.getByRole('region', { name, exact: true });
  await shows(panel('Misconfigured')).toMatch(
    /Your configuration.*Region hostname not configured\s+12.*all never tried/s,
  );
  await shows(panel('Rejected')).toMatch(/The job itself.*Invalid signature\s+3/s);
  await shows(panel('Transport failing')).toMatch(/The receiver or the network.*Connection refused\s+5/s);
  for (const name of ['Misconfigured', 'Rejected', 'Transport failing']) {
    const { y, height } = await panel(name).boundingBox();
    expect(y + height).toBeLessThan(page.viewportSize().height);
  }

  const work = latch();
  hosts.ams = work.opened;
  await panel('Misconfigured').getByRole('link').click();
  await button(page, 'Release…').click();
  const confirm = button(page.getByRole('dialog'), 'Release 12 jobs');
  await confirm.waitFor();
  expect((await queue.counts()).parked).toBe(12);
  await confirm.click();
  await page.getByText('17 jobs still to run in cache-purge').waitFor();
  work.open();
  await shows(page.getByRole('navigation', { name: 'Jobs by state' })).toMatch(
    /running\s+0\s+succeeded\s+12\s+dead\s+3\s+parked\s+0/,
  );
  // Under the pointer, the legend would give one slice and not the total.
  await page.mouse.move(0, 0);
  await shows(page.locator('figcaption')).toMatch(/succeeded\s+12/);

  await page.getByRole('link', { name: 'Overview' }).first().click();
  await shows(page.getByRole('heading', { level: 1 })).toBe('8 jobs in trouble, from 2 causes');
  expect(await panel('Misconfigured').count()).toBe(0);
  expect((await queue.get(ids[0])).actions).toMatchObject([{ action: 'release', by: 'dashboard via HTTP API' }]);
});

test('by keyboard alone, an action can be backed out of, and changes no more jobs than it stated', async () => {
  const client = await memoryClient();
  const queue = client.queue('mail');
  await queue.addMany(many(3));
  const page = await visit(`${(await serve(client)).url}/#/queues/mail/jobs?state=ready`);
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  async function press(label) {
    await button(page, label).waitFor();
    for (let tabs = 0; tabs < 40 && (await focused()) !== label; tabs++) await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
  }

  await press('Remove…');
  await button(page, 'Remove 3 jobs').waitFor();
  await page.keyboard.press('Escape');
  await expect.poll(focused).toBe('Remove…');
  await press('Cancel…');
  await button(page, 'Cancel 3 jobs').waitFor();
  await queue.add({});
  await press('Cancel 3 jobs');
  await page.getByText('Cancelled 3 jobs.').waitFor();
  expect(await queue.counts()).toMatchObject({ cancelled: 3, ready: 1 });
});

test('under a mount path it asks for a token, and offers only what that token may do', async () => {
  const client = await memoryClient();
  await incident(client);
  const tokens = [{ token: OPERATOR, tenant: 'fra', readOnly: true }];
  const { url } = await listen(express().use('/ops/queues', createHandler(client, { tokens }).node));
  const page = await visit(`${url}/ops/queues`);
  async function signIn(token) {
    await page.getByLabel('Token').fill(token);
    await button(page, 'Sign in').click();
  }

  await signIn('wrong');
  await page.getByText('That token is not accepted').waitFor();
  await signIn(OPERATOR);
  await shows(page.getByRole('heading', { level: 1 })).toBe('3 jobs in trouble, from 1 cause');
  expect(await page.locator('body').innerText()).not.toMatch(/Workers|Store/);
  await page.getByRole('link', { name: 'Invalid signature' }).click();
  await page.reload();
  await page.getByText('Jobs with this cause').waitFor();
  expect(await page.getByRole('main').getByRole('button').count()).toBe(0);
  await button(page, 'Sign out').click();
  await page.getByLabel('Token').waitFor();
});

test('names, data and errors are text on every page, and no page is wider than a phone', async () => {
  const markup = `<img src=x onerror=alert(1)></script>/?#%${'w'.repeat(70)}`;
  const client = await memoryClient();
  const queue = client.queue(markup);
  await queue.work((job) => {
    job.note({ sent: 'maybe', detail: markup });
    throw new PermanentFailure(markup);
  });
  await queue.schedule(markup, { cron: '0 3 1 1 *', data: markup });
  const { id } = await queue.add({ markup }, { key: markup, tenant: markup });
  await queue.wait(id);
  await queue.add({}, { key: markup, delay: '1h' });
  const page = await visit((await serve(client)).url, { viewport: { width: 360, height: 740 } });
  async function check(region) {
    await shows(page.getByRole('region', { name: region, exact: true })).toContain(markup);
    expect(await page.locator('img').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  }
  const follow = (name) => page.getByRole('link', { name, exact: true }).first().click();

  await check('Queues');
  await page.getByRole('region', { name: 'Rejected' }).getByRole('link').click();
  await check('Jobs with this cause');
  await follow(id);
  await check('Timeline');
  await shows(page.getByRole('region', { name: 'Timeline' })).toMatch(/Run 1\s+permanent\s+Sent, and no answer came/);
  await follow('Jobs');
  await check('All jobs');
  await follow('Lanes');
  await check('All lanes');
  await follow('Schedules');
  await check('Schedules');
});

test('jobs are searched and paged, a lane is paused, and a schedule is deleted', async () => {
  const client = await memoryClient();
  const queue = client.queue('mail');
  await queue.addMany(many(30, (n) => ({ key: n < 2 ? 'eu' : 'us', tenant: 'acme' })));
  await queue.schedule('nightly', { cron: '0 3 * * *', tenant: 'acme' });
  const page = await visit(`${(await serve(client)).url}/#/queues/mail/jobs`);
  const rows = () => expect.poll(() => page.locator('tbody tr').count());
  await rows().toBe(25);
  await button(page, 'Next').click();
  await rows().toBe(5);
  await page.getByLabel('key').pressSequentially('eu');
  // What is being typed must outlast a refresh.
  await page.waitForResponse(/api\/health/);
  await button(page, 'Search').click();
  await rows().toBe(2);
  await page.getByLabel('state').selectOption('dead');
  await page.getByText('No job matches').waitFor();

  await page.getByRole('link', { name: 'Lanes' }).click();
  await button(page.getByRole('row', { name: 'acme / eu' }), 'Pause…').click();
  await shows(page.getByRole('dialog')).toContain('2 waiting jobs');
  await button(page, 'Pause').click();
  await shows(page.getByRole('region', { name: 'Closed lanes' })).toMatch(/acme \/ eu\s+paused/);

  await page.getByRole('link', { name: 'Schedules' }).click();
  await button(page, 'Delete…').click();
  await button(page, 'Delete 1 schedule').click();
  await page.getByText('No schedules').waitFor();
});

test('an alert leads to a disabled endpoint, which is enabled and gets its parked deliveries', async () => {
  const client = await memoryClient();
  const hooks = webhooks(client, { allow: LOOPBACK });
  const worker = await hooks.work();
  let status = 410;
  const { url, requests } = await startReceiver(() => status);
  await hooks.endpoints.create({ url, tenant: 'acme' });
  for (let n = 0; n < 3; n++) {
    await hooks.publish({ type: 'order.paid', data: n, tenant: 'acme' });
    await worker.idle();
  }
  status = 200;

  const page = await visit((await serve(client, { webhooks: hooks })).url);
  await page.getByRole('region', { name: 'Alerts' }).getByRole('link').click();
  await page.getByText('disabled: it answered 410').waitFor();
  await button(page, 'Enable…').click();
  await page.getByLabel('Release its 2 parked jobs').waitFor();
  await button(page, 'Enable').click();
  await shows(page.getByRole('region', { name: 'Deliveries' })).toMatch(/succeeded.*succeeded.*dead/s);
  expect(requests).toHaveLength(3);
});

test('it has both themes, and says when there is nothing, when a job is gone and when the server is away', async () => {
  const { url, stop } = await serve(await memoryClient());
  const page = await visit(`${url}/#/queues/mail/jobs/gone`, { colorScheme: 'dark' });
  await shows(page.getByRole('alert')).toContain('has no job');
  const red = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await red()).toBeLessThan(50);
  await button(page, 'Switch between light and dark').click();
  await expect.poll(red).toBeGreaterThan(200);

  await page.getByRole('link', { name: 'Store' }).click();
  await page.locator('tbody tr').first().waitFor();
  await page.getByRole('link', { name: 'Overview' }).click();
  await page.getByText('No queues yet').waitFor();
  stop();
  await shows(page.getByRole('alert')).toMatch(/out of date.*does not answer/s);
});

test('a foreign page can neither read, act nor frame, and neither can one whose name leads to the server', async () => {
  const client = await memoryClient();
  const { url } = await serve(client);
  const foreign = await listen((_, response) => response.setHeader('content-type', 'text/html').end('<body>'));
  const page = await browser.newPage();
  onTestFinished(() => page.close());
  const tryFrom = (root) =>
    page.evaluate(async (base) => {
      await fetch(`${base}/api/queues/mail/pause`, { method: 'POST', mode: 'no-cors' }).catch(() => undefined);
      return fetch(`${base}/api/health`).then(
        ({ status }) => status,
        () => 'blocked',
      );
    }, root);

  await page.goto(foreign.url);
  expect(await tryFrom(url)).toBe('blocked');
  await page.setContent(`<iframe src="${url}"></iframe>`);
  expect(await page.frames()[1].title()).not.toContain('verdictq');
  await page.goto(url.replace('127.0.0.1', 'rebound.example'));
  expect(await tryFrom('')).toBe(403);
  expect((await client.queue('mail').policy()).paused).toBe(false);

  await page.goto(url);
  expect(await tryFrom('')).toBe(200);
  expect((await client.queue('mail').policy()).paused).toBe(true);
});
