export function quantile(values, fraction) {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * fraction;
  return sorted[Math.floor(at)] + (at % 1) * (sorted[Math.ceil(at)] - sorted[Math.floor(at)]);
}

export const median = (values) => quantile(values, 0.5);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

/**
 * One comparison for each workload on each store. Its subject is verdictq, or else the first contender
 * measured, and every other row has the subject's median divided by its own.
 */
export function summarise(samples) {
  return groupBy(samples, ({ suite, store, workload }) => `${suite}/${store}/${workload}`).map((group) => {
    const { suite, store, workload, unit } = group[0];
    const [subject, ...others] = groupBy(group, (sample) => sample.contender)
      .map(toRow)
      .sort((a, b) => (b.contender === 'verdictq') - (a.contender === 'verdictq'));
    const rows = [subject, ...others.map((row) => ({ ...row, ratio: subject.median / row.median }))];
    return { suite, store, workload, unit, rows };
  });
}

function toRow(samples) {
  const values = samples.map((sample) => sample.value);
  const notes = Object.keys(samples[0].notes ?? {}).map((name) => [name, median(samples.map((s) => s.notes[name]))]);
  return {
    contender: samples[0].contender,
    median: median(values),
    lowest: Math.min(...values),
    highest: Math.max(...values),
    count: values.length,
    notes: Object.fromEntries(notes),
  };
}
