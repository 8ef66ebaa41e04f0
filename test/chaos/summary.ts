import { groupBy } from './check-limits.ts';

const tally = (items, keyOf) =>
  Object.fromEntries([...groupBy(items, keyOf)].map(([key, { length }]) => [key, length]));

/** What a run went through, which shows that its faults met real work. */
export function summarise({ entries, jobs }) {
  const all = (event) => entries.filter((entry) => entry.event === event);
  const distinct = (event) => new Set(all(event).map(({ n }) => n)).size;
  const accepted = all('reached').filter((entry) => entry.accepted);
  return {
    faults: tally(all('fault'), ({ name }) => name),
    adds: {
      acknowledged: distinct('acknowledged'),
      'outcome unknown at first': distinct('doubted'),
      stored: jobs.length,
    },
    states: tally(jobs, ({ state, cause }) => (cause ? `${state}/${cause}` : state)),
    verdicts: tally(
      jobs.flatMap(({ runs }) => runs.filter(Boolean)),
      ({ verdict }) => verdict,
    ),
    receivers: {
      tries: all('reached').length,
      'accepted more than once': Object.values(tally(accepted, ({ n }) => n)).filter((times) => times > 1).length,
      'deliveries with sent: no': jobs.filter(({ sent }) => sent === 'no').length,
    },
    'errors logged': tally(all('logged'), ({ message, error }) => `${message}: ${error}`),
  };
}
