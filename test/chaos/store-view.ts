// The store's side of the evidence, read through the public API.
import { setTimeout as sleep } from 'node:timers/promises';
import { numberOf, QUEUES } from './script.ts';

const queuesOf = (client) => Object.values(QUEUES).map((name) => client.queue(name));

/** Waits until no job is unfinished and no lane is closed, or until no job has finished for `patience`. */
export async function awaitRest(client, patience) {
  let fewest = Number.POSITIVE_INFINITY;
  for (let deadline = Date.now() + patience; Date.now() < deadline; await sleep(100)) {
    const counts = await Promise.all(queuesOf(client).map((queue) => queue.counts()));
    const unfinished = counts.reduce((sum, { scheduled, ready, running }) => sum + scheduled + ready + running, 0);
    if (unfinished === 0 && !(await readLanes(client)).some(({ closed }) => closed)) return;
    if (unfinished < fewest) [fewest, deadline] = [unfinished, Date.now() + patience];
  }
}

export async function readStore(client) {
  const jobs = [];
  const counts = {};
  for (const queue of queuesOf(client)) {
    counts[queue.name] = await queue.counts();
    let cursor;
    do {
      const page = await queue.list({ limit: 2000, cursor });
      jobs.push(...page.jobs.map(essentials));
      cursor = page.cursor;
    } while (cursor);
  }
  return { jobs, counts, lanes: await readLanes(client) };
}

async function readLanes(client) {
  const pages = queuesOf(client).map(async (queue) =>
    (await queue.lanes({ limit: 10_000 })).lanes.map((lane) => ({ queue: queue.name, ...lane })),
  );
  return (await Promise.all(pages)).flat();
}

function essentials(job) {
  const { id, queue, state, cause, attempts, sent, bundleId, omittedRuns } = job;
  const runs = job.runs.map(({ verdict, worker, sent, error }) => ({ verdict, worker, sent, code: error?.code }));
  // A long history keeps its first run and its latest. The gap keeps each of those at its own place.
  runs.splice(1, 0, ...Array(omittedRuns).fill(null));
  return { n: numberOf(job), id, queue, state, cause, attempts, sent, bundleId, runs };
}
