import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { many, verdicts } from '../support/clients.ts';
import { isAlive } from '../support/processes.ts';
import { workspace } from './run.ts';

const WORK = ['work', '--queue', 'jobs'];
/** Each job's data is the script that it runs. */
const SCRIPTED = `eval "$(tr -d '"')"`;

async function runScripts(scripts, ...flags) {
  const { run, queue } = await workspace();
  const added = await queue.addMany(scripts.map((data) => ({ data })));
  const { code, stderr } = await run([...WORK, '--exec', SCRIPTED, '--until-empty', '--concurrency', '4', ...flags]);
  expect(code, stderr).toBe(0);
  return Promise.all(added.map(({ id }) => queue.get(id)));
}

test('the data is on standard input and the facts in variables, and a shell reads neither', async () => {
  const { run, queue, folder } = await workspace();
  const data = { text: `$(touch a); \`touch b\` '"\n😀`.repeat(10_000).slice(0, 100_000).toWellFormed() };
  const { id } = await queue.add(data, { tenant: 'acme', key: '$(touch c)' });
  const command = 'echo "$VERDICTQ_JOB_ID $VERDICTQ_JOB_ATTEMPT $VERDICTQ_JOB_TENANT $VERDICTQ_JOB_KEY" >&2; cat';
  await run([...WORK, '--exec', command, '--until-empty']);
  expect(await queue.get(id)).toMatchObject({ result: data, runs: [{ log: [`${id} 1 acme $(touch c)`] }] });
  expect(['a', 'b', 'c'].filter((name) => existsSync(join(folder, name)))).toEqual([]);
});

test('the exit code is the verdict, and standard error the message', async () => {
  const codes = [0, 1, 75, 65, 78, 79, 80].map((code) => `echo Because >&2; exit ${code}`);
  const others = ['exit 3', 'no-such-program', 'kill -KILL $$', "sh -c 'kill -TERM $$'; exit $?"];
  const jobs = await runScripts([...codes, ...others], '--backoff', '1h');
  expect(jobs.map(({ runs: [run], state }) => [run.verdict, state, run.error?.code, run.error?.message])).toEqual([
    ['succeeded', 'succeeded', undefined, undefined],
    ['transient', 'scheduled', 'exit_1', 'Because'],
    ['transient', 'scheduled', 'exit_75', 'Because'],
    ['permanent', 'dead', 'exit_65', 'Because'],
    ['undeliverable', 'parked', 'exit_78', 'Because'],
    ['suppressed', 'suppressed', 'exit_79', 'Because'],
    ['snoozed', 'scheduled', 'exit_80', 'Because'],
    ['transient', 'scheduled', 'exit_3', 'The command exited with code 3'],
    ['undeliverable', 'parked', 'exit_127', expect.stringContaining('not found')],
    ['lost', 'dead', 'SIGKILL', 'The command was killed by SIGKILL'],
    ['lost', 'dead', 'SIGTERM', expect.stringContaining('killed by SIGTERM')],
  ]);
});

test('a failing command may print the rest of its mark', async () => {
  const { run, queue } = await workspace();
  const { id } = await queue.add({ code: 'throttled', retryAfter: '2h', sent: 'yes', verdict: 'permanent' });
  await run([...WORK, '--exec', 'cat; exit 75', '--until-empty']);
  const job = await queue.get(id);
  expect(job).toMatchObject({ state: 'scheduled', sent: 'yes', error: { code: 'throttled' } });
  expect(job.runAt - job.changedAt).toBe(7_200_000);
});

test('output is JSON or else text, and is bounded', async () => {
  const jobs = await runScripts([
    ...['echo [1, 2]', 'echo plain text', 'true', 'echo 9007199254740993'],
    ...['head -c 50000000 /dev/zero', 'echo a | gzip', 'seq 1000000 >&2; exit 65'],
  ]);
  expect(jobs.slice(0, 6).map(({ state, result, runs }) => [state, result, runs[0].note])).toEqual([
    ...[[1, 2], 'plain text', undefined, '9007199254740993'].map((result) => ['succeeded', result, undefined]),
    ['succeeded', undefined, expect.stringContaining('over the limit')],
    ['succeeded', undefined, expect.stringContaining('not UTF-8')],
  ]);
  expect(jobs[6].error.message).toMatch(/999999\n1000000$/);
  expect(jobs[6].runs[0].log.at(-1)).toBe('1000000');
});

test('a bundle is one command, with a line for each job', async () => {
  const { run, queue } = await workspace();
  const [{ id }] = await queue.addMany(many(2, () => ({ bundle: 'all' })));
  await run([...WORK, '--exec', 'cat', '--until-empty']);
  expect((await queue.get(id)).result).toBe('{"n":0}\n{"n":1}');
});

test('what a command leaves in the background is killed', async () => {
  const [{ result }] = await runScripts(['sleep 60 & echo $!']);
  expect(isAlive(result)).toBe(false);
});

test.each(['timeout', 'cancel', 'SIGKILL'])('a %s ends the whole group, though it ignores SIGTERM', async (how) => {
  const { start, queue, folder } = await workspace();
  const { id } = await queue.add({});
  const command = `trap '' TERM; sleep 60 & echo $$ $! > written; mv written pids; wait`;
  const flags = ['--max-attempts', '1', '--kill-after', '50ms', '--timeout', how === 'timeout' ? '2s' : '1h'];
  const { child } = start([...WORK, '--exec', command, ...flags]);
  await expect.poll(() => existsSync(join(folder, 'pids'))).toBe(true);
  const pids = readFileSync(join(folder, 'pids'), 'utf8').trim().split(' ');
  if (how === 'cancel') await queue.cancel(id);
  if (how === 'SIGKILL') child.kill('SIGKILL');
  await expect.poll(() => pids.map(isAlive)).toEqual([false, false]);
  if (how !== 'SIGKILL') expect(verdicts(await queue.wait(id))).toEqual([how === 'cancel' ? 'cancelled' : 'transient']);
});

test('a program may use its time to clean up, though SIGTERM ends the shell around it at once', async () => {
  const { start, queue, folder, file } = await workspace();
  const { id } = await queue.add({});
  file('job.sh', `trap 'sleep 0.3; touch cleaned; exit 1' TERM; sleep 60 & touch started; wait`);
  start([...WORK, '--exec', 'sh job.sh >log 2>&1; touch next', '--kill-after', '10s']);
  await expect.poll(() => existsSync(join(folder, 'started'))).toBe(true);
  await queue.cancel(id);
  await expect.poll(async () => verdicts(await queue.get(id))).toEqual(['cancelled']);
  await expect.poll(() => existsSync(join(folder, 'cleaned'))).toBe(true);
  expect(existsSync(join(folder, 'next'))).toBe(false);
});

test('a supervisor waits for all of --kill-after, though that outlasts the 15 s that it allows by itself', async () => {
  const { start, queue, folder } = await workspace();
  await queue.add({});
  const command = `trap 'sleep 16; touch cleaned; exit 1' TERM; sleep 60 & touch started; wait`;
  const { child, ended } = start([
    ...WORK,
    '--exec',
    command,
    '--processes',
    '1',
    '--grace',
    '0',
    '--kill-after',
    '1m',
  ]);
  await expect.poll(() => existsSync(join(folder, 'started'))).toBe(true);
  child.kill('SIGTERM');
  await ended;
  expect(existsSync(join(folder, 'cleaned'))).toBe(true);
});

test('a command does not begin without its data, if the worker is killed as it starts it', async () => {
  const { run, queue, folder, file } = await workspace();
  await queue.add({});
  file(
    'dies.cjs',
    `const { prototype } = require('node:child_process').ChildProcess;
     const { spawn } = prototype;
     prototype.spawn = function (options) {
       const result = spawn.call(this, options);
       if (!options.args.includes('touch ran')) return result;
       require('node:fs').writeFileSync('pid', String(this.pid));
       process.kill(process.pid, 'SIGKILL');
     };`,
  );
  await run([...WORK, '--exec', 'touch ran'], { env: { NODE_OPTIONS: '--require ./dies.cjs' } });
  await expect.poll(() => isAlive(readFileSync(join(folder, 'pid'), 'utf8'))).toBe(false);
  expect(existsSync(join(folder, 'ran'))).toBe(false);
});

test.each(['module', 'commonjs'])('a TypeScript handler runs isolated in a %s project', async (type) => {
  const { run, file, queue, client } = await workspace();
  file('package.json', JSON.stringify({ type }));
  file('double.ts', 'export const double = (n: number): number => n * 2;');
  file(
    'handler.ts',
    `import { double } from './double.js';
     export default ({ data, attempt }: { data: number; attempt: number }) => attempt > 1 ? double(data) : process.exit(3);`,
  );
  file(
    'worker.ts',
    `export default (client: any) =>
       client.queue('second').work(new URL('./handler.js', import.meta.url), { isolate: 'process' });`,
  );
  const queues = [queue, client.queue('second')];
  const added = await Promise.all(queues.map((one) => one.add(21)));
  const ends = await Promise.all([
    run([...WORK, 'handler.ts', '--isolate', 'process', '--memory', '256MB', '--until-empty']),
    run(['work', 'worker.ts', '--until-empty']),
  ]);
  for (const [at, { code, stderr }] of ends.entries()) {
    expect(code, stderr).toBe(0);
    expect(await queues[at].get(added[at].id)).toMatchObject({ result: 42, runs: [{ verdict: 'lost' }, {}] });
  }
});

test(`an isolated handler's output is whole, though it is still being read when the worker stops`, async () => {
  const { run, file, queue } = await workspace();
  file('loud.mjs', `export default () => { for (const to of ['log', 'error']) console[to]('~'.repeat(3_000_000)); };`);
  await queue.add({});
  const ended = await run([...WORK, 'loud.mjs', '--isolate', 'process', '--kill-after', '30s', '--until-empty']);
  expect([ended.stdout, ended.stderr].map((text) => text.split('~').length - 1)).toEqual([3_000_000, 3_000_000]);
});

test('a worker whose output has lost its reader finishes its job, and stops', async () => {
  const { start, file, queue } = await workspace();
  file(
    'talks.mjs',
    `import { existsSync } from 'node:fs';
     import { setTimeout as sleep } from 'node:timers/promises';
     export default async () => {
       while (!existsSync('unread')) await sleep(10);
       console.log('Nobody reads this');
       await sleep(200);
     };`,
  );
  const { id } = await queue.add({});
  const { child, ended } = start([...WORK, 'talks.mjs']);
  await expect.poll(() => queue.get(id)).toMatchObject({ state: 'running' });
  await Promise.all([child.stdout, child.stderr].map((pipe) => once(pipe.destroy(), 'close')));
  file('unread', '');
  expect([(await ended).code, (await queue.get(id)).state]).toEqual([0, 'succeeded']);
});

test('flags that would have no effect are refused', async () => {
  const { run } = await workspace();
  const cases = [
    [['work'], 'Give either a module'],
    [[...WORK, '--exec', 'php', 'job.php'], 'whole command in quotes'],
    [['work', '--exec', 'cat'], '--exec needs --queue'],
    [['work', 'worker.js', '--max-attempts', '2'], '--max-attempts needs --queue'],
    [[...WORK, '--exec', ' '], 'needs a command'],
    [[...WORK, '--exec', 'cat', '--memory', '64'], 'are for a module'],
    [[...WORK, 'handler.js', '--memory', '64'], '--memory needs --isolate'],
  ];
  for (const [args, message] of cases)
    expect(await run(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});
