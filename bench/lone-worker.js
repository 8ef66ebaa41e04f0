// Works off a queue in a process that does nothing else, and reports its memory. Every tenth job dies.
import { readFileSync } from 'node:fs';
import { connect, PermanentFailure } from '../dist/index.js';
import { CONCURRENCY } from './load.js';

const { url, namespace, count } = JSON.parse(process.argv[2]);
const MB = 1e6;

process.on('disconnect', () => process.exit(1));

const client = await connect(url, { namespace, timeout: '5m' });
const notes = {};
const marks = new Map([10, 50, 100].map((percent) => [Math.ceil((count * percent) / 100), percent]));
let ran = 0;
const worker = await client.queue('jobs').work(
  async () => {
    ran += 1;
    if (marks.has(ran)) notes[`at ${marks.get(ran)}%`] = process.memoryUsage.rss() / MB;
    if (ran % 10 === 0) throw new PermanentFailure('Refused', { code: `refused_${ran % 70}` });
  },
  { concurrency: CONCURRENCY },
);
await worker.idle();
await client.close();
// getrusage would report the parent's peak, which a child inherits.
const peak = (Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]) * 1024) / MB;
process.send({ ran, peak, notes }, () => process.exit(0));
