import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PermanentFailure, Undeliverable } from '../../src/index.ts';
import { many } from '../support/clients.ts';
import { workspace } from './run.ts';

const AWKWARD = `can't find "$HOME"; echo \`no\``;

/** Three parked jobs with key syd, and three dead ones with key sgp. */
async function incident() {
  const place = await workspace();
  const added = await place.queue.addMany(many(6, (n) => ({ key: n < 3 ? 'syd' : 'sgp' })));
  const worker = await place.queue.work((job) => {
    throw job.key === 'syd' ? new Undeliverable(AWKWARD) : new PermanentFailure('Refused', { code: 'bad_signature' });
  });
  await worker.idle();
  await worker.stop();
  return { ...place, parked: added[0].id, dead: added[3].id };
}

test('health shows each cause with a command that recovers just that group, and --check fails', async () => {
  const { run, queue } = await incident();
  const { code, stdout } = await run(['health', '--check']);
  expect(code).toBe(3);
  expect(stdout).toMatch(/misconfigured +3 +3 /);
  expect(stdout).toMatch(/rejected +3 +0 .*bad_signature: Refused/);

  const pasted = /verdictq (release .*)/.exec(stdout)[1];
  const words = execFileSync('sh', ['-c', `printf '%s\\n' ${pasted}`], { encoding: 'utf8' })
    .trim()
    .split('\n');
  expect((await run(words)).stdout).toBe('Would release 3 jobs. Nothing was changed.\n');
  expect((await queue.counts()).parked).toBe(3);

  const released = await run([...words.slice(0, -1), '--rate', '1/1h', '--by', 'on-call', '--json']);
  expect(released.json).toEqual({ count: 3, skipped: 0 });
  expect(await queue.counts()).toMatchObject({ ready: 1, scheduled: 2, parked: 0, dead: 3 });
  expect((await queue.list({ key: 'syd' })).jobs[0].actions).toMatchObject([{ action: 'release', by: 'on-call' }]);
});

test('health offers a redrive only for a cause that has dead jobs', async () => {
  const { run, client } = await workspace();
  const queue = client.queue('jobs', { backoff: '1h' });
  await queue.addMany([{ data: 'Flaky' }, { data: 'Broken', maxAttempts: 1 }]);
  await (await queue.work(({ data }) => Promise.reject(new Error(data)))).idle();
  const { stdout } = await run(['health']);
  expect(stdout).toMatch(/failing +1 +0 .*Flaky/);
  expect(stdout.match(/verdictq redrive.*/g)).toEqual([expect.stringContaining('Broken')]);
});

test('--check passes with no alert, and a mistyped queue is pointed out', async () => {
  const { run, queue } = await workspace();
  await queue.add({}, { delay: '1h' });
  const { code, stderr } = await run(['health', '--check', '--queue', 'jbos']);
  expect([code, stderr]).toEqual([0, expect.stringContaining(`no queue 'jbos' yet. Its queues are jobs.`)]);
});

test('moves refuse a parked id, an unknown id, and a missing filter', async () => {
  const { run, parked, queue } = await incident();
  const results = await Promise.all([
    run(['redrive', 'jobs', parked]),
    run(['cancel', 'jobs', 'nope']),
    run(['remove', 'jobs']),
  ]);
  expect(results.map(({ code, stderr }) => [code, stderr])).toEqual([
    [1, expect.stringContaining('is parked')],
    [1, expect.stringContaining('has no job "nope"')],
    [2, expect.stringContaining('Say which jobs to remove')],
  ]);
  expect(await queue.counts()).toMatchObject({ parked: 3, dead: 3 });
});

test('show tells the story of a job, and jobs pages through a filter', async () => {
  const { run, dead, queue } = await incident();
  await run(['redrive', 'jobs', dead, '--by', 'on-call']);
  const [shown, page] = await Promise.all([
    run(['show', 'jobs', dead]),
    run(['jobs', 'jobs', '--state', 'dead,ready', '--since', '1h', '--limit', '2', '--json']),
  ]);
  expect(shown.stdout).toMatch(/added\n.*run 1: permanent.*\n +bad_signature: Refused\n.*redrive by on-call/);
  expect(page.json.jobs.map(({ state }) => state)).toEqual(['ready', 'dead']);
  expect(await queue.list({ cursor: page.json.cursor })).toMatchObject({ jobs: [{ key: 'sgp' }] });
});

test('override merges into what is there, and --clear removes it', async () => {
  const { run, queue } = await workspace();
  await queue.override({ rate: { limit: 9, per: '1s' }, maxRunning: 4, perLane: { maxRunning: 2 } });
  const { json } = await run([
    'override',
    'jobs',
    '--max-running',
    'inherit',
    '--breaker',
    '5/30s',
    '--lane-rate',
    'off',
    '--json',
  ]);
  expect(json.override).toEqual({
    rate: { limit: 9, per: 1000 },
    perLane: { maxRunning: 2, rate: false, breaker: { failures: 5, cooldown: 30_000 } },
  });
  await queue.lane('fra').override({ maxRunning: 7 });
  const lane = await run(['override', 'jobs', '--key', 'fra', '--rate', '100/1m']);
  expect(lane.stdout).toMatch(/override +max-running 7, rate 100\/1m\n/);
  await run(['override', 'jobs', '--clear']);
  expect((await queue.policy()).override).toBeUndefined();
  expect((await queue.lane('fra').policy()).maxRunning).toBe(7);
});

test('--all-lanes pauses and limits a tenant as a whole', async () => {
  const { run, queue } = await workspace();
  await queue.addMany(many(3, (n) => ({ tenant: n ? 'acme' : 'zeta', key: `k${n}` })));
  const acme = ['jobs', '--tenant', 'acme', '--all-lanes'];
  await run(['override', 'jobs', '--tenant-max-running', '4']);
  const own = await run(['override', ...acme, '--rate', '5/s']);
  expect(own.stdout).toMatch(/limits +max-running 4, rate 5\/1s\n/);
  await run(['pause', ...acme]);
  const [tenants, lanes, health, alone] = await Promise.all([
    run(['tenants', 'jobs']),
    run(['lanes', 'jobs']),
    run(['health']),
    run(['pause', 'jobs', '--all-lanes']),
  ]);
  expect(tenants.stdout).toMatch(/acme +2 +0 +0 +paused +rate 5\/1s\nzeta +1 +0 +0 +open/);
  expect(lanes.stdout).toMatch(/k1 +1 +0 +0 +tenant paused/);
  expect(health.stdout).toMatch(/Closed tenants\n.*\n.*acme/);
  expect(alone.stderr).toContain('--all-lanes needs --tenant');
});

test('lanes and schedules are shown, paused and deleted', async () => {
  const { run, queue } = await workspace();
  await queue.addMany(many(3, (n) => ({ key: n ? 'fra' : 'nyc' })));
  await queue.schedule('nightly', { cron: '30 2 * * *', timeZone: 'Europe/Berlin', data: {} });
  await queue.pause();
  await Promise.all([run(['pause', 'jobs', '--key', 'fra']), run(['resume', 'jobs'])]);
  const [lanes, schedules] = await Promise.all([run(['lanes', 'jobs']), run(['schedules', 'jobs'])]);
  expect(lanes.stdout).toMatch(/fra +2 +0 +0 +paused\nnyc +1 +0 +0 +open/);
  expect(schedules.stdout).toMatch(/nightly +30 2 \* \* \* +Europe\/Berlin/);
  expect((await queue.policy()).paused).toBe(false);
  await Promise.all([run(['unschedule', 'jobs', 'nightly']), run(['remove', 'jobs', '--key', 'fra', '--limit', '1'])]);
  expect([await queue.schedules(), (await queue.counts()).ready]).toEqual([[], 2]);
});

test('export of a namespace that does not exist says so', async () => {
  const { run } = await incident();
  const [typo, right] = await Promise.all([run(['export', '--namespace', 'defualt']), run(['export'])]);
  expect(typo.stderr).toContain(`nothing in the namespace 'defualt'`);
  expect(right.stderr).not.toContain('nothing in');
});

test('export writes a private file, replaces none unasked, and import reads it into another namespace', async () => {
  const { run, folder } = await incident();
  expect((await run(['export', 'all.jsonl', '--json'])).json).toMatchObject({ jobs: 6, queues: 1 });
  expect(statSync(join(folder, 'all.jsonl')).mode & 0o077).toBe(0);
  const [over, imported] = await Promise.all([
    run(['export', 'jobs.db']),
    run(['import', 'all.jsonl', '--namespace', 'copy', '--json']),
  ]);
  expect([over.code, over.stderr]).toEqual([2, expect.stringContaining('jobs.db exists')]);
  expect(imported.json).toMatchObject({ jobs: 6, present: 0 });
});
