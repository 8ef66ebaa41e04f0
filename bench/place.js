import { ok } from 'node:assert/strict';
import { connect } from '../dist/index.js';
import { CONCURRENCY, fill, payload, rollCall } from './load.js';

/** A NATS client that rebuilds its index of a million jobs needs longer than the defaults allow. */
const PATIENCE = 300_000;

/** verdictq's queue in one store, as the scale suite loads and drains it. */
export async function openPlace({ url, namespace }) {
  const client = await connect(url, { namespace, timeout: PATIENCE });
  const queue = client.queue('jobs');
  return {
    client,
    queue,
    /** `fields(n)` gives each job's options, and may give its data. */
    add: (count, fields = () => ({})) =>
      fill(count, (numbers) => queue.addMany(numbers.map((n) => ({ data: payload(n), ...fields(n) })))),

    /** Runs the `count` jobs numbered from `from`, and times them from the first handler call to the last. */
    async drain({ count, from = 0, policy, timed }) {
      const { mark, all } = rollCall(count, PATIENCE);
      let worker;
      let firstAt;
      let lastAt;
      let startedAt;
      await timed(async () => {
        startedAt = performance.now();
        const handler = async ({ data }) => {
          firstAt ??= performance.now();
          // A backlog goes on past the jobs that are measured, until the worker has stopped.
          if (data.n < from + count) mark({ n: data.n - from });
        };
        worker = await client.queue('jobs', policy).work(handler, { concurrency: CONCURRENCY });
        await all;
        lastAt = performance.now();
      });
      await worker.stop();
      ok((await queue.counts()).running === 0, 'Not every verdict was stored.');
      const notes = { 'first job after, ms': firstAt - startedAt };
      return { value: (count * 1000) / (lastAt - firstAt), unit: 'jobs/s', notes };
    },
  };
}
