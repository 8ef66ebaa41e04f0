import { execFile } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/processes.ts';

const root = join(import.meta.dirname, '../..');

/** As `npm start` does when it is called in `folder`, on the build that `npm test` has made. */
function start(folder, ...args) {
  const env = { ...process.env, INIT_CWD: folder, TMPDIR: folder };
  return promisify(execFile)(process.execPath, ['examples/cache-purge/main.js', ...args], { cwd: root, env });
}

test('each region gets its verdict, the deliveries go out, and no file is left', async () => {
  const folder = scratchFolder();
  const { stdout, stderr } = await start(folder);
  expect(stderr).toBe('');
  expect(stdout).toContain('10 purged, 5 dead, 5 parked');
  expect(stdout).toMatch(/verified a signed webhook: .*"purged":10/);
  expect(stdout).toContain('one digest of 3 notifications');
  expect(stdout).toMatch(/notifications +misconfigured +1 +1 .*channel_not_registered/);
  expect(stdout).toMatch(/cache-purge +misconfigured +5 +5 .*no_hostname/);
  expect(stdout).toMatch(/cache-purge +rejected +5 +0 .*bad_key/);
  expect(readdirSync(folder)).toEqual([]);
});

test(`takes the user's own file from where npm was called`, async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'mine.json'), '\ufeff[{"region":"nyc"},\r\n{"region":"constructor"},\r\n{"path":"/"}]');
  expect((await start(folder, 'mine.json')).stdout).toContain('1 purged, 0 dead, 2 parked');
});

test('refuses a bad file by its line, and leaves no file then either', async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'mine.jsonl'), '{"region":"fra"}\n{region}\n');
  await expect(start(folder, 'mine.jsonl')).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining('line 2'),
  });
  expect(readdirSync(folder)).toEqual(['mine.jsonl']);
});
