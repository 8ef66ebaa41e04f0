import { expect, test } from 'vitest';
import { runChaos } from './run.ts';

async function brokenRules(sabotage, more) {
  const { objections } = await runChaos({
    store: 'sqlite',
    seed: 1,
    jobs: 600,
    faults: 1,
    only: [],
    sabotage,
    ...more,
  });
  return objections.map(({ rule }) => rule);
}

test('the checker objects when the fence is broken', async () => {
  const rules = await brokenRules('fence', { faults: 2, only: ['worker frozen in a handler, past its lease'] });
  expect(rules).toContain('one verdict a run');
});

test('the checker objects when a permit is never given back', async () => {
  expect(await brokenRules('release', { patience: 3000 })).toContain('lanes open');
});
