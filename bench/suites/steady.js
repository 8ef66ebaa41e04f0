// A long, even load on two PostgreSQL servers at once. On one, an old transaction keeps vacuum from its work.
import { equal } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { CONCURRENCY, payload, range, rollCall } from '../load.js';
import { openPlace } from '../place.js';
import { connectTo } from '../stores/postgres.js';
import { quantile } from '../summary.js';

const RATE = 1000;
const BATCH = 50;
const PERIODS = 10;

const SIZE = `select sum(pg_total_relation_size(relid)) / 1e6 as size from pg_stat_user_tables`;

async function load(where, seconds) {
  const { client, queue } = await openPlace(where);
  const inspector = await connectTo(where.url);
  const total = Math.ceil((RATE * seconds) / BATCH) * BATCH;
  const length = (seconds * 1000) / PERIODS;
  const periods = range(0, PERIODS).map(() => ({ delays: [], size: 0 }));
  const { mark, all } = rollCall(total);
  const startedAt = performance.now();
  const elapsed = () => performance.now() - startedAt;
  const dueAt = (n) => ((n - (n % BATCH)) * 1000) / RATE;

  // The delay counts from when the add was due, so a producer that falls behind cannot hide it.
  const handler = async ({ data }) => {
    mark(data);
    periods[Math.floor(elapsed() / length)]?.delays.push(elapsed() - dueAt(data.n));
  };
  await client
    .queue('jobs', { keep: { succeeded: Math.ceil(length / 2) } })
    .work(handler, { concurrency: CONCURRENCY });

  async function produce() {
    for (let n = 0; n < total; n += BATCH) {
      await sleep(Math.max(0, dueAt(n) - elapsed()));
      await queue.addMany(range(n, BATCH).map((number) => ({ data: payload(number) })));
    }
  }
  async function weigh() {
    for (const [at, period] of periods.entries()) {
      await sleep(Math.max(0, (at + 1) * length - elapsed()));
      period.size = Number((await inspector.query(SIZE)).rows[0].size);
    }
  }
  await Promise.all([produce(), weigh(), all]);
  equal((await queue.counts()).ready, 0, 'Jobs were left over.');
  await Promise.all([client.close(), inspector.end()]);
  return periods.map(({ delays, size }) => ({
    rate: (delays.length * 1000) / length,
    delay: quantile(delays, 0.99),
    size,
  }));
}

const MEASURES = [
  ['rate', 'rate in the last tenth', 'jobs/s'],
  ['delay', 'p99 add to start in the last tenth', 'ms'],
  ['size', 'tables and indexes at the end', 'MB'],
];

async function steady({ seconds, spare, record, ...where }) {
  const other = await spare();
  const old = await connectTo(other.url);
  await old.query('begin isolation level repeatable read; select txid_current()');
  const [plain, held] = await Promise.all([load(where, seconds), load(other, seconds)]);
  await old.end();
  for (const [field, workload, unit] of MEASURES) {
    for (const [contender, periods] of Object.entries({ 'no old transaction': plain, 'old transaction': held })) {
      const series = periods.map((period) => period[field]);
      const notes = Object.fromEntries([2, 4, 6, 8].map((tenth) => [`at ${tenth}0%`, series[tenth - 1]]));
      await record({ workload, contender, value: series.at(-1), unit, notes, series });
    }
  }
}

export const workloads = {
  steady: {
    ownRounds: true,
    sizes: { seconds: 600 },
    contenders: (store) => (store === 'postgres' ? ['verdictq'] : []),
    run: steady,
  },
};
