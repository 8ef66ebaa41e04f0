import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { drive, failure, HOUR, times } from '../conformance/fixture.ts';
import { addEntries } from './add-entry.ts';
import { perform } from './calls.ts';
import { QueueIndex } from './queue-index.ts';

const NOW = 1_800_000_000_000;
const { draft, request, change } = drive({ now: () => NOW });

function openIndex() {
  const index = new QueueIndex();
  onTestFinished(() => index.close());
  return index;
}

/** Every row of every table. */
const contents = (index) => [...index.copies()].join('\n');

/** An index that keeps the entries of its own changes. */
function recording() {
  const index = openIndex();
  const log = [];
  index.recorder.record(true);
  const call = (name, ...given) => {
    const { result } = perform(index, { name, given }, NOW);
    log.push(...[index.recorder.take()].filter(Boolean));
    return result;
  };
  return { index, log, call };
}

const job = fc.record({
  tenant: fc.constantFrom('', 't'),
  key: fc.constantFrom('', 'a', '"\n😀'),
  unique: fc.constantFrom('', '', 'u', 'v'),
  bundle: fc.constantFrom('', '', 'b'),
  delay: fc.constantFrom(0, 0, HOUR),
  data: fc.constantFrom('{}', JSON.stringify('"\0é'.repeat(4000))),
});
const step = fc.record({
  jobs: fc.array(job, { maxLength: 4 }),
  to: fc.constantFrom('succeeded', 'ready', null, { state: 'dead', history: '["\\""]', ...failure('E', 5) }),
});

test.each([1, 2, 3])(
  'a log gives the same index from its start, or from a copy made amid changes (seed %i)',
  (seed) => {
    const { index, log, call } = recording();
    const steps = fc.sample(step, { seed, numRuns: 200 });
    const advance = ({ jobs, to }) => {
      call('add', jobs.map(draft));
      const running = call('list', { states: ['running'] }, { limit: 100 });
      call('claim', request({ limit: 2, changes: running.map((run) => change(run, to)) }));
      if (to === null) call('prune', 'dead', NOW, 1);
    };
    for (const next of steps.splice(0, 120)) advance(next);
    const base = log.length;
    let copies = 0;
    for (const copy of index.copies()) {
      log.push(copy);
      copies += 1;
      for (const next of steps.splice(0, 3)) advance(next);
    }
    expect(copies).toBeGreaterThan(6);

    for (const from of [0, base]) {
      const reader = openIndex();
      for (const entry of log.slice(from)) reader.replayRows(entry);
      expect(contents(reader) === contents(index)).toBe(true);
    }
  },
);

test('an entry holds a job’s data as it is, and only once', () => {
  const { log, call } = recording();
  const data = '{"quoted":"\\"text\\""}';
  call('add', [draft({ data })]);
  call('write', [change(call('claim', request()).jobs[0], 'succeeded')]);
  expect(log.map((entry) => entry.includes(data))).toEqual([true, false, false]);
});

test('an entry that names an unknown column is refused', () => {
  const entry = JSON.stringify({ shapes: [['update', 'verdictq_jobs', ['novel']]], rows: [[0, 1, 2]] });
  expect(() => openIndex().replayRows(entry)).toThrow(/Upgrade verdictq/);
});

// Later entries name jobs and lanes by these numbers, so a release that gives others cannot read existing streams.
test('an add entry numbers its jobs and its new lanes in the order given', () => {
  const index = openIndex();
  const jobs = [{ key: 'z' }, ...times(60), { key: 'a', delay: HOUR }, { key: 'never', state: 'dead' }].map(draft);
  for (const entry of addEntries(jobs, NOW)) index.replayAdd(entry);
  const { sql } = index.view(NOW);
  expect(sql.tuple('SELECT seq, id FROM verdictq_jobs ORDER BY seq').all()).toEqual(
    jobs.map(({ id }, at) => [at + 1, id]),
  );
  expect(sql.tuple('SELECT id, key FROM verdictq_lanes ORDER BY id').all()).toEqual([
    [1, 'z'],
    [2, ''],
    [3, 'a'],
  ]);
});
