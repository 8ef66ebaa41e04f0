import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readHistory } from './history.ts';
import { isFinal, SENT } from './job.ts';
import { applyMove, canMove } from './moves.ts';
import { newJob } from './new-job.ts';
import { outcomeOf } from './outcome.ts';
import { policyOptions } from './policy.ts';
import { handBack, settle } from './transition.ts';

const NOW = 1_800_000_000_000;
const lease = { token: 't', worker: 'w', startedAt: NOW, until: NOW + 1 };
const moment = { now: NOW, chance: 0.5 };
const fresh = (fixed = {}) => newJob('{}', {}, fixed, NOW);
const run = (job, outcome, policy = policyOptions.parse({})) =>
  settle({ ...job, state: 'running' }, lease, outcome, policy, moment).next;

const event = fc.record({
  verdict: fc.constantFrom(
    'succeeded',
    'transient',
    'permanent',
    'undeliverable',
    'snoozed',
    'suppressed',
    'lost',
    'interrupted',
  ),
  sent: fc.constantFrom(undefined, undefined, ...SENT),
  stepped: fc.constantFrom(false, false, true),
  cancelled: fc.constantFrom(false, false, false, true),
});
const policy = fc
  .record({ maxAttempts: fc.integer({ min: 1, max: 6 }), maxLosses: fc.integer({ min: 1, max: 4 }) })
  .map((given) => policyOptions.parse(given));

/** Checks every step of random lives, in which an operator revives the job whenever that is allowed. */
function inEveryLife(checkStep) {
  const life = fc.property(
    policy,
    fc.boolean(),
    fc.array(event, { maxLength: 70, size: 'max' }),
    (policy, delivery, events) => {
      let job = fresh({ delivery: delivery || undefined });
      const move = (name) => applyMove(job, { move: name, token: 'm', now: NOW, runAt: NOW }, policy).next;
      for (const { cancelled, ...outcome } of events) {
        const door = ['release', 'redrive'].find((name) => canMove(job, { move: name, byId: true }));
        if (isFinal(job.state) && !door) return;
        const before = readHistory(job.history);
        if (door) job = move(door);
        job = { ...job, state: 'running' };
        if (cancelled) job = move('cancel');
        const earlier = job;
        job = run(job, outcome, policy);
        checkStep({ earlier, job, before, after: readHistory(job.history), outcome, cancelled, policy, delivery });
      }
    },
  );
  fc.assert(life, { seed: 20_261_225, numRuns: 300 });
}

test('attempts rises by one exactly when a run tried, and never falls', () => {
  inEveryLife(({ job, before, after, outcome: { verdict, sent, stepped }, cancelled }) => {
    const untried =
      ['undeliverable', 'snoozed', 'suppressed'].includes(verdict) && !cancelled && !stepped && (sent ?? 'no') === 'no';
    expect((after.attempts ?? 0) - (before.attempts ?? 0)).toBe(untried ? 0 : 1);
    expect(job.tried).toBe(after.attempts > 0);
  });
});

test('each verdict leads where the table says', () => {
  const table = {
    succeeded: ['succeeded'],
    transient: ['scheduled', 'dead exhausted'],
    permanent: ['dead permanent'],
    undeliverable: ['parked'],
    snoozed: ['scheduled'],
    suppressed: ['suppressed'],
    lost: ['ready', 'dead crashed'],
    interrupted: ['ready', 'dead interrupted'],
  };
  inEveryLife(({ job, outcome: { verdict }, cancelled }) => {
    expect(cancelled && verdict !== 'succeeded' ? ['cancelled'] : table[verdict]).toContain(
      `${job.state} ${job.cause}`.trim(),
    );
  });
});

test('a job waits only while it has attempts and losses to spare, and dies of them only when it has none', () => {
  inEveryLife(({ job, after: { spent = 0, losses = 0 }, policy }) => {
    const spare = spent < policy.maxAttempts && losses < policy.maxLosses;
    if (!isFinal(job.state)) expect(spare).toBe(true);
    if (job.cause && job.cause !== 'permanent') expect(spare).toBe(false);
  });
});

test('wire evidence never weakens, and every run of a delivery has it', () => {
  inEveryLife(({ earlier, job, after, delivery }) => {
    expect(SENT.indexOf(job.sent)).toBeGreaterThanOrEqual(
      Math.max(SENT.indexOf(earlier.sent), SENT.indexOf(after.runs.at(-1).sent)),
    );
    if (delivery) expect(SENT).toContain(after.runs.at(-1).sent);
  });
});

test('every run is kept or counted, and the first stays', () => {
  inEveryLife(({ before, after }) => {
    const total = ({ runs = [], omittedRuns = 0 }) => runs.length + omittedRuns;
    expect(total(after)).toBe(total(before) + 1);
    if (before.runs) expect(after.runs[0]).toEqual(before.runs[0]);
  });
});

test('the history stays within 256 KiB with the largest errors, notes and result', () => {
  const error = Object.assign(new Error('\u0001'.repeat(100_000)), { code: 'é'.repeat(5000) });
  let job = fresh();
  for (let runs = 0; runs < 60; runs++)
    job = run(job, { ...outcomeOf(error), detail: 'd'.repeat(8000) }, policyOptions.parse({ maxAttempts: 99 }));
  job = run(job, { verdict: 'succeeded', result: 'r'.repeat(190_000) });
  expect(Buffer.byteLength(job.history)).toBeLessThan(256 * 1024);
  expect(readHistory(job.history)).toMatchObject({ attempts: 61, result: expect.any(String) });
});

test('a hand-back leaves no trace', () => {
  const job = run(fresh(), { verdict: 'lost' });
  expect(handBack({ ...job, state: 'running' }, policyOptions.parse({}), NOW).next).toEqual(job);
});

test.each([
  [{}, [1000, 3000, 9000, 27_000]],
  [{ backoff: ['30s', '2m'] }, [30_000, 120_000, 120_000, 120_000]],
  [{ backoff: (failures, error) => `${failures * error}s` }, [7000, 14_000, 21_000, 28_000]],
  [{ backoff: () => 'nonsense' }, [1000, 3000, 9000, 27_000]],
])('backoff %o', (given, waits) => {
  let job = fresh();
  for (const wait of waits) {
    job = run(job, outcomeOf(7), policyOptions.parse(given));
    expect(job.runAt - NOW).toBe(wait);
  }
});

test('jitter spreads a wait by its fraction either way', () => {
  const wait = (chance) =>
    settle(fresh(), lease, outcomeOf('x'), policyOptions.parse({ backoff: 1000 }), { now: NOW, chance }).next.runAt -
    NOW;
  expect([wait(0), wait(0.999_999)]).toEqual([800, 1200]);
});

test.each([
  [{}, [false, true]],
  [{ maxLosses: 2 }, [true]],
  [{ maxAttempts: 2 }, [true]],
])('with %o, a job runs solo before the loss that would kill it', (given, solos) => {
  let job = fresh();
  for (const solo of solos) {
    job = run(job, { verdict: 'lost' }, policyOptions.parse(given));
    expect(job.solo).toBe(solo);
  }
});
