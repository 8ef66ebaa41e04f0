import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/processes.ts';
import { cli, workspace } from './run.ts';

const dataOf = async (queue) => (await queue.list({ limit: 10_000 })).jobs.map((job) => job.data);
const lines = (count) => Array.from({ length: count }, (_, n) => `{"n":${n},"pad":"${'é'.repeat(20)}"}\n`).join('');

test('adds a file in order, with the options that the flags give', async () => {
  const { run, file, queue } = await workspace();
  const flags = ['--tenant', 'acme', '--key', 'fra', '--group', 'g', '--priority', '-5', '--delay', '1h'];
  const { code, stdout } = await run(['add', 'jobs', file('jobs.jsonl', lines(3000)), ...flags]);
  expect([code, stdout]).toEqual([0, 'Added 3,000 jobs to jobs.\n']);
  expect((await dataOf(queue)).map(({ n }) => n)).toEqual([...Array(3000).keys()]);
  const [job] = (await queue.list()).jobs;
  expect(job).toMatchObject({ tenant: 'acme', key: 'fra', group: 'g', priority: -5, state: 'scheduled' });
});

test('adds from a pipe, counts duplicates, and leaves no temporary file', async () => {
  const { run, queue, folder } = await workspace();
  mkdirSync(join(folder, 'tmp'));
  const input = '[{"data":1,"idempotencyKey":"a"},{"data":2,"idempotencyKey":"a"},{"data":null,"key":"k"}]';
  const env = { TMPDIR: join(folder, 'tmp') };
  const { json } = await run(['add', 'jobs', '-', '--with-options', '--json'], { input, env });
  expect(json).toEqual({ added: 2, duplicates: 1 });
  expect(await dataOf(queue)).toEqual([1, null]);
  expect(readdirSync(env.TMPDIR).filter((name) => name.startsWith('verdictq'))).toEqual([]);
});

test('--data adds one job and gives its id', async () => {
  const { run, queue } = await workspace();
  const { json } = await run(['add', 'jobs', '--data', '[1,2]', '--unique', 'u', '--json']);
  expect(await queue.get(json.id)).toMatchObject({ data: [1, 2], unique: 'u' });
});

test('a bad line at the end of a long pipe is named, and not even the store is created', async () => {
  const cwd = scratchFolder();
  const { code, stderr } = await cli(['add', 'jobs'], { cwd, input: `${lines(5000)}{"n":\n` });
  expect(code).toBe(2);
  expect(stderr).toMatch(/standard input, line 5001 is not valid JSON.*Nothing was added/);
  expect(existsSync(join(cwd, 'verdictq.db'))).toBe(false);
});

test('a signal stops the adding, and the error says exactly how far it came', async () => {
  const { start, file, queue } = await workspace();
  const { child, ended } = start(['add', 'jobs', file('jobs.jsonl', '0\n'.repeat(200_000))]);
  await expect.poll(async () => (await queue.counts()).ready).toBeGreaterThan(0);
  child.kill('SIGINT');
  const { code, stderr } = await ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining(`line ${(await queue.counts()).ready} are added`)]);
});

test('refuses one idempotency key for a whole file', async () => {
  const { run, queue } = await workspace();
  const { code, stderr } = await run(['add', 'jobs', '--idempotency-key', 'k'], { input: lines(2) });
  expect([code, stderr]).toEqual([2, expect.stringContaining('every job but the first')]);
  expect(await dataOf(queue)).toEqual([]);
});
