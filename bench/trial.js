// One trial, in a process of its own, so that no contender inherits another's heap or compiled code.
import { once } from 'node:events';
import { promisify } from 'node:util';
import { profiled } from './profile.js';

const trial = JSON.parse(process.argv[2]);
const { contenders } = await import(`./stores/${trial.store}.js`);
const { workloads } = await import(`./suites/${trial.suite}.js`);

process.on('disconnect', () => process.exit(1));

async function timed(work) {
  globalThis.gc();
  const clocked = async () => {
    const startedAt = performance.now();
    await work();
    return (performance.now() - startedAt) / 1000;
  };
  return trial.profile ? profiled(`${trial.store}-${trial.workload}`, clocked) : clocked();
}

/** A second server, emptied on each call. */
async function spare() {
  process.send('spare');
  const [place] = await once(process, 'message');
  return place;
}

await workloads[trial.workload].run({
  ...trial,
  timed,
  spare,
  record: promisify(process.send.bind(process)),
  open: (options) => contenders[trial.contender].open({ url: trial.url, namespace: trial.namespace, ...options }),
});
process.exit(0);
