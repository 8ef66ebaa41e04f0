// node bench/report.js RESULTS.json... [--chart FILE.svg] [--chart-suite peers]
// Prints Markdown tables. A later file replaces whole comparisons, so no ratio mixes two runs.
import { readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { chart } from './chart.js';
import { summarise } from './summary.js';
import { markdown } from './tables.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { chart: { type: 'string' }, 'chart-suite': { type: 'string', default: 'peers' } },
});
if (positionals.length === 0) throw new Error('Name one or more results files, from bench/results/.');

const runs = positionals.map((file) => JSON.parse(readFileSync(file, 'utf8')));
const all = runs.flatMap(({ samples }) => summarise(samples));
const comparisons = [...new Map(all.map((one) => [`${one.suite}/${one.store}/${one.workload}`, one])).values()];

for (const { command, date, machine, node, servers, failures } of runs) {
  console.log(`- \`${command}\` on ${date.slice(0, 10)}: ${machine}, Node ${node}`);
  for (const line of [...Object.values(servers), ...failures.map((failure) => `Failed: ${failure}`)])
    console.log(`  - ${line}`);
}
console.log(`\n${markdown(comparisons)}`);

if (values.chart) {
  const drawn = comparisons.filter(({ suite, rows }) => suite === values['chart-suite'] && rows.length > 1);
  if (drawn.length === 0) throw new Error(`The results hold no comparison in the suite ${values['chart-suite']}.`);
  writeFileSync(values.chart, chart(drawn));
}
