// How long a NATS queue with a million jobs stands still when its holder goes, and what an index costs.
import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { fill, payload } from '../load.js';

function startWorker(place) {
  const child = fork(new URL('../takeover-worker.js', import.meta.url), [JSON.stringify(place)], { execArgv: [] });
  process.on('exit', () => child.kill('SIGKILL'));
  /** Resolves once the worker has said these things, in this order, from now on. */
  async function hear(...words) {
    for await (const [word] of on(child, 'message', { signal: AbortSignal.timeout(300_000) })) {
      if (word === words[0]) words.shift();
      if (words.length === 0) return;
    }
  }
  return { child, hear };
}

/** From Linux's /proc. SQLite names a temporary file etilqs_…, and unlinks it at once. */
function footprint({ child: { pid } }) {
  const [, peak] = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  const files = readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
  const index = files.filter((file) => readlinkSync(file).includes('etilqs_'));
  return {
    'peak memory MB': Math.round((peak * 1024) / 1e6),
    'index on disk MB': Math.round(index.reduce((bytes, file) => bytes + statSync(file).size, 0) / 1e6),
  };
}

export const workloads = {
  takeover: {
    sizes: { jobs: 1_000_000 },
    ownRounds: true,
    contenders: (store) => (store === 'nats' ? ['verdictq'] : []),
    async run({ open, url, namespace, jobs, timed, record }) {
      const queue = await open();
      await fill(jobs, (numbers) => queue.addMany(numbers.map(payload)));
      await queue.close();

      let holder = startWorker({ url, namespace });
      await once(holder.child, 'message');
      const cold = await timed(() => holder.hear('holds', 'ran'));
      await record({ workload: 'takeover, no standby', value: cold, unit: 's', notes: footprint(holder) });

      for (const [fate, signal] of Object.entries({ killed: 'SIGKILL', frozen: 'SIGSTOP' })) {
        const standby = startWorker({ url, namespace });
        await standby.hear('standby', 'ran');
        const value = await timed(async () => {
          holder.child.kill(signal);
          await standby.hear('holds', 'ran');
        });
        await record({ workload: `takeover, holder ${fate}`, value, unit: 's', notes: footprint(standby) });
        holder.child.kill('SIGKILL');
        holder = standby;
      }
    },
  },
};
