import { groupBy } from './summary.js';

export const significant = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

const HEADINGS = ['Workload', 'Contender', 'Median', 'Range', 'Runs', 'First row ÷ this', 'Notes'];

/** A Markdown table for each suite on each store, padded so that it also reads in a terminal. */
export function markdown(comparisons) {
  return groupBy(comparisons, ({ suite, store }) => `${suite}/${store}`)
    .map((group) => `### ${group[0].store}: ${group[0].suite}\n\n${table([HEADINGS, ...group.flatMap(lines)])}\n`)
    .join('\n');
}

function lines({ workload, unit, rows }) {
  return rows.map(({ contender, median, lowest, highest, count, ratio, notes }, at) => [
    at === 0 ? workload : '',
    contender,
    `${significant(median)} ${unit}`,
    count > 1 ? `${significant(lowest)}–${significant(highest)}` : '',
    String(count),
    ratio === undefined ? '' : `${ratio.toFixed(2)}x`,
    Object.entries(notes)
      .map(([name, value]) => `${name}: ${significant(value)}`)
      .join('; '),
  ]);
}

function table(cells) {
  const widths = cells[0].map((_, column) => Math.max(...cells.map((line) => line[column].length)));
  const [head, ...body] = cells.map((line) => line.map((cell, column) => cell.padEnd(widths[column])));
  return [head, widths.map((width) => '-'.repeat(width)), ...body].map((line) => `| ${line.join(' | ')} |`).join('\n');
}
