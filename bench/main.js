// Runs the benchmark. README.md has the method, and `--help` the flags.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { cpus, totalmem, type } from 'node:os';
import { dirname } from 'node:path';
import { readFlags } from './flags.js';
import { serverOf } from './server.js';
import { summarise } from './summary.js';
import { markdown, significant } from './tables.js';

const flags = readFlags();
const results = {
  date: new Date().toISOString(),
  command: ['npm run bench --', ...process.argv.slice(2)].join(' '),
  machine: `${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()}`,
  node: process.version,
  servers: {},
  samples: [],
  failures: [],
};
let runs = 0;
let running;

// Exiting runs the hooks that end the servers.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
process.on('exit', () => running?.kill('SIGKILL'));

for (const store of flags.stores) await runStore(store);
if (runs === 0) throw new Error('No workload matches these flags. --list shows them all.');
if (!flags.list) console.log(`\n${markdown(summarise(results.samples))}\nResults: ${flags.json}`);
for (const failure of results.failures) console.error(`Failed: ${failure}`);
process.exitCode = results.failures.length > 0 ? 1 : 0;

async function runStore(store) {
  const definition = await import(`./stores/${store}.js`);
  const [server, spare] = [serverOf(store, definition), serverOf(store, definition)];
  try {
    for await (const trial of plan(store, definition.contenders)) {
      runs += 1;
      if (flags.list) {
        if (trial.round === 0) console.log(label(trial));
        continue;
      }
      const place = await server.emptied();
      results.servers[store] ??= await definition.describe?.(place.url);
      await runTrial({ ...trial, ...place }, spare);
      await spare.stop();
    }
  } finally {
    await Promise.all([server.stop(), spare.stop()]);
  }
}

/** Contenders take turns within a round, and the order turns round, so that a drift in speed favours none. */
async function* plan(store, contenders) {
  for (const suite of flags.suites) {
    const { workloads } = await import(`./suites/${suite}.js`);
    for (const [workload, spec] of Object.entries(workloads)) {
      if (flags.workloads && !flags.workloads.includes(workload)) continue;
      const names = spec.contenders(store, contenders).filter((name) => flags.contenders?.includes(name) ?? true);
      const sizes = { ...spec.sizes, ...flags.sizes };
      // A workload whose set-up is costly repeats its measurement itself.
      for (let round = 0; round < (spec.ownRounds ? 1 : flags.rounds); round += 1) {
        for (const contender of round % 2 ? names.toReversed() : names) {
          const profile = flags.profile && contender === 'verdictq';
          yield { store, suite, workload, contender, round, rounds: flags.rounds, profile, ...sizes };
        }
      }
    }
  }
}

async function runTrial(trial, spare) {
  running = fork(new URL('trial.js', import.meta.url), [JSON.stringify(trial)], { execArgv: ['--expose-gc'] });
  running.on('message', async (measured) => {
    if (measured === 'spare') return running.send(await spare.emptied());
    const { store, suite, workload, contender } = trial;
    const sample = { store, suite, workload, contender, ...measured };
    results.samples.push(sample);
    console.error(`${label(sample)}: ${significant(sample.value)} ${sample.unit}`);
  });
  const [code, signal] = await once(running, 'close');
  if (code !== 0) results.failures.push(`${label(trial)} ended with ${signal ?? code}`);
  // Written after each trial, so that a run cut short keeps what it measured.
  mkdirSync(dirname(flags.json), { recursive: true });
  writeFileSync(flags.json, `${JSON.stringify(results, null, 1)}\n`);
}

function label({ store, suite, workload, contender }) {
  return [store, suite, workload, contender].join(' / ');
}
