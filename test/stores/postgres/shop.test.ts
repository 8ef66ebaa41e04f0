import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { launchBrowser } from '../../dashboard/browser.ts';
import { caller } from '../../server/http.ts';
import { startReceiver } from '../../support/receiver.ts';
import { isSignedBy } from '../../webhooks/outbox.ts';
import { freshDatabase } from './databases.ts';
import { sql } from './server.ts';

/** Starts one of the example's programs, which first prints its address. */
async function launch(name, env) {
  const options = { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'inherit'] };
  const child = spawn(process.execPath, [`examples/shop/${name}.js`], options);
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = [];
  createInterface(child.stdout).on('line', (line) => lines.push(line));
  await expect.poll(() => lines).not.toEqual([]);
  const [url] = /\w+:\/\/[^/]+/.exec(lines.shift());
  return { url, lines, call: caller(url), stop: () => child.kill('SIGTERM') && once(child, 'exit') };
}

test('the shop commits an order with its job, webhook and email, and recovers from a wrong password in the dashboard', {
  timeout: 300_000,
}, async () => {
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const warehouse = await startReceiver();
  const mailbox = await launch('mailbox', { SMTP_PORT: 0 });
  const DATABASE_URL = await freshDatabase();
  const start = (password) =>
    launch('main', { DATABASE_URL, PORT: 0, SMTP_URL: mailbox.url.replace('//', `//shop:${password}@`) });

  const broken = await start('wrong');
  const endpoint = await broken.call('POST', '/ops/api/webhooks/endpoints', { url: warehouse.url });
  const order = async (email) => (await broken.call('POST', '/orders', { item: 'teapot', email })).status;
  expect([await order('nonsense'), await order('ada@example.com'), await order('bob@example.com')]).toEqual([
    400, 201, 409,
  ]);
  const counts = async ({ call }) =>
    (await call('GET', '/ops/api/health')).json.queues.flatMap(({ queue, counts }) =>
      Object.entries(counts).flatMap(([state, count]) => (count > 0 ? `${queue} ${count} ${state}` : [])),
    );
  await expect
    .poll(() => counts(broken))
    .toEqual(['invoices 1 succeeded', 'notifications 1 parked', 'webhooks 1 succeeded']);
  expect(await sql(DATABASE_URL, 'SELECT id FROM orders WHERE invoiced_at IS NOT NULL')).toEqual([{ id: 2 }]);
  expect(warehouse.requests.map((request) => isSignedBy(endpoint.json.secret, request))).toEqual([true]);
  expect(await broken.stop()).toEqual([0, null]);

  const mended = await start('right');
  const page = await browser.newPage();
  await page.goto(`${mended.url}/ops`);
  const group = page.getByRole('region', { name: 'Misconfigured', exact: true });
  await expect.poll(() => group.innerText()).toMatch(/Invalid login.*never tried/s);
  await group.getByRole('link').click();
  await page.getByRole('button', { name: 'Release…' }).click();
  await page.getByRole('button', { name: 'Release 1 job' }).click();
  await expect.poll(() => counts(mended)).toContain('notifications 1 succeeded');
  await expect.poll(() => mailbox.lines).toEqual(['To: ada@example.com, Subject: Order 2']);
});
