import { expect, test } from 'vitest';
import { runChaos } from '../chaos/run.ts';

// Each store meets those of these that it can have.
const FAULTS = [
  'worker killed in a handler',
  'worker frozen in a handler, past its lease',
  'worker frozen',
  'worker with a clock an hour off',
  'connections cut',
  'connections stalled',
  'replies lost',
  'server killed',
  'write lock held',
];

test('the promises hold through a short run of faults', { timeout: 180_000 }, async ({ task }) => {
  const store = task.file.projectName;
  const { objections, folder, verdicts, adds } = await runChaos({
    store,
    seed: 1,
    jobs: 1200,
    faults: 8,
    only: FAULTS,
  });

  expect(objections, `The evidence is in ${folder}`).toEqual([]);
  expect(adds.acknowledged).toBeGreaterThan(600);
  expect(verdicts.lost).toBeGreaterThan(0);
});
