import { groupBy } from './summary.js';
import { significant } from './tables.js';

const PANEL = 440;
const LABEL = 110;
const BAR = 190;
const ROW = 18;
const MARGIN = 16;

const STYLE = `text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 15px; font-weight: 600 }
.workload { font-weight: 600 } .page { fill: #fff } .ours { fill: #0969da } .other { fill: #afb8c1 } line { stroke: #1f2328 }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 }
.other { fill: #57606a } line { stroke: #e6edf3 } }`;

const escaped = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const text = (x, y, words, style = '') => `<text x="${x}" y="${y}" class="${style}">${escaped(words)}</text>`;

/** A panel for each store, two abreast. Each workload has its own scale from zero, and a line shows the range. */
export function chart(comparisons) {
  const panels = groupBy(comparisons, ({ store }) => store).map(panel);
  const placed = [];
  let top = MARGIN;
  for (let at = 0; at < panels.length; at += 2) {
    const pair = panels.slice(at, at + 2);
    placed.push(...pair.map(({ body }, n) => `<g transform="translate(${MARGIN + n * PANEL} ${top})">\n${body}\n</g>`));
    top += Math.max(...pair.map(({ height }) => height)) + MARGIN;
  }
  const width = Math.min(2, panels.length) * PANEL + MARGIN;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${top}" viewBox="0 0 ${width} ${top}" role="img">
<title>Benchmark medians for each store and workload</title>
<style>${STYLE}</style>
<rect class="page" width="${width}" height="${top}"/>
${placed.join('\n')}
</svg>
`;
}

function panel(comparisons) {
  const parts = [text(0, 14, comparisons[0].store, 'title')];
  let y = 18;
  for (const { workload, unit, rows } of comparisons) {
    y += ROW + 4;
    parts.push(text(0, y, `${workload} (${unit}, ${unit.endsWith('/s') ? 'more' : 'less'} is better)`, 'workload'));
    const most = Math.max(...rows.map(({ highest }) => highest));
    const x = (value) => Math.round(LABEL + (BAR * value) / most);
    for (const { contender, median, lowest, highest, ratio } of rows) {
      y += ROW;
      const style = ratio === undefined ? 'ours' : 'other';
      parts.push(
        text(0, y, contender),
        `<rect class="${style}" x="${LABEL}" y="${y - 11}" width="${Math.max(1, x(median) - LABEL)}" height="13" rx="2"/>`,
        `<line x1="${x(lowest)}" x2="${x(highest)}" y1="${y - 4.5}" y2="${y - 4.5}"/>`,
        text(x(highest) + 6, y, significant(median)),
      );
    }
  }
  return { body: parts.join('\n'), height: y + 8 };
}
