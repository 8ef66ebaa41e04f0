import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { many, verdicts } from '../support/clients.ts';
import { workspace } from './run.ts';

/** Its jobs go on until the file `go` exists. */
const WAITING = `
  import { existsSync } from 'node:fs';
  import { setTimeout as sleep } from 'node:timers/promises';
  export default (client) => client.queue('jobs').work(async () => { while (!existsSync('go')) await sleep(10); });`;

const running = (queue, count) => expect.poll(async () => (await queue.counts()).running).toBe(count);

test.each(['module', 'commonjs'])(
  '--until-empty runs TypeScript in a %s project until every queue is empty',
  async (type) => {
    const { run, file, queue, client } = await workspace();
    file('package.json', JSON.stringify({ type }));
    file('double.ts', 'export const double = (n: number): number => n * 2;');
    file(
      'worker.ts',
      `import { double } from './double.ts';
     export default async (client: any) => {
       setInterval(() => {}, 1000);
       await client.queue('second').work(() => new Promise((done) => setTimeout(done, 100)), { concurrency: 20 });
       await client.queue('jobs').work((job: { data: { n: number } }) => client.queue('second').add(double(job.data.n)), { concurrency: 1 });
     };`,
    );
    await queue.addMany([...many(20), { data: { n: 0 }, delay: '1h' }]);
    expect((await run(['work', 'worker.ts', '--until-empty'])).code).toBe(0);
    expect(await queue.counts()).toMatchObject({ succeeded: 20, scheduled: 1 });
    expect(await client.queue('second').counts()).toMatchObject({ succeeded: 20, ready: 0 });
  },
);

test.each([[[]], [['--processes', '2']]])('SIGTERM lets a running job finish, with %j', async (flags) => {
  const { start, file, queue } = await workspace();
  const { id } = await queue.add({});
  const { child, output, ended } = start(['work', file('worker.mjs', WAITING), ...flags]);
  await running(queue, 1);
  child.kill('SIGTERM');
  await expect.poll(() => output.stderr).toContain('Stopping');
  file('go', '');
  expect((await ended).code).toBe(0);
  expect(verdicts(await queue.get(id))).toEqual(['succeeded']);
});

test('a later signal interrupts a job that is still running', async () => {
  const { start, file, queue } = await workspace();
  const { id } = await queue.add({});
  const { child, ended } = start(['work', file('worker.mjs', WAITING), '--grace', '1h']);
  await running(queue, 1);
  await expect.poll(() => child.kill('SIGINT'), { interval: 100 }).toBe(false);
  await ended;
  expect(verdicts(await queue.get(id))).toEqual(['interrupted']);
});

test('--processes replaces a process that a job kills', async () => {
  const { run, file, queue } = await workspace();
  const { id } = await queue.add({});
  file(
    'worker.mjs',
    `export default (client) =>
       client.queue('jobs').work((job) => job.attempt <= 2 && process.kill(process.pid, 'SIGKILL'), { lease: '1s' });`,
  );
  const { code, stderr } = await run(['work', 'worker.mjs', '--processes', '2', '--until-empty']);
  expect([code, stderr]).toEqual([0, expect.stringContaining('starting another')]);
  expect(verdicts(await queue.get(id))).toEqual(['lost', 'lost', 'succeeded']);
});

test('a supervisor that is killed leaves no worker behind', async () => {
  const { start, file, folder } = await workspace();
  file(
    'worker.mjs',
    `import { writeFileSync } from 'node:fs';
     process.on('exit', () => writeFileSync('gone', ''));
     export default (client) => client.queue('jobs').work(() => {});`,
  );
  const { child, output } = start(['work', 'worker.mjs', '--processes', '1']);
  await expect.poll(() => output.stderr).toContain('Working');
  child.kill('SIGKILL');
  await expect.poll(() => existsSync(join(folder, 'gone'))).toBe(true);
});

test('a module that cannot work is refused, and not restarted', async () => {
  const { run, file } = await workspace();
  const results = await Promise.all([
    run(['work', file('named.mjs', 'export const start = () => {};')]),
    run(['work', file('idle.mjs', 'export default () => {};')]),
    run(['work', file('throws.mjs', 'throw new Error("no config");'), '--processes', '1']),
  ]);
  expect(results.map(({ code, stderr }) => [code, stderr])).toEqual([
    [2, expect.stringContaining('default export')],
    [2, expect.stringContaining('no worker running')],
    [1, expect.stringMatching(/no config\n.*throws\.mjs:1/)],
  ]);
  expect(results[2].stderr).not.toContain('starting another');
});
