import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';

const modules = (folder) => readdirSync(join(import.meta.dirname, folder)).map((file) => basename(file, '.js'));

const HELP = `Usage: npm run bench -- [flags]      Lists are separated by commas.

  --stores LIST      ${modules('stores').join(', ')} (default: all)
  --suites LIST      ${modules('suites').join(', ')}, or all (default: peers)
  --workloads LIST   default: all of those suites
  --contenders LIST  default: all
  --list             name what would run, and run nothing
  --rounds N         measurements behind each median (default: 3)
  --jobs N           jobs in one measurement
  --backlog N        jobs stored beside them, in the scale suite
  --seconds N        length of a measurement that is bounded by time
  --profile          take a CPU profile of verdictq's timed part, and print its hottest functions
  --json FILE        default: bench/results/<time>.json`;

export function readFlags() {
  const texts = ['stores', 'suites', 'workloads', 'contenders', 'rounds', 'jobs', 'backlog', 'seconds', 'json'];
  const { values } = parseArgs({
    options: Object.fromEntries([
      ...texts.map((name) => [name, { type: 'string' }]),
      ...['list', 'profile', 'help'].map((name) => [name, { type: 'boolean' }]),
    ]),
  });
  if (values.help) {
    console.log(HELP);
    process.exit(0);
  }
  const positive = (name) => {
    if (!(Number(values[name]) > 0)) throw new Error(`--${name} takes a number above 0.`);
    return Number(values[name]);
  };
  const choice = (name, fallback) => {
    const known = modules(name);
    const given = values[name] ?? fallback;
    const chosen = given === 'all' ? known : given.split(',');
    if (chosen.some((one) => !known.includes(one))) throw new Error(`--${name} takes ${known.join(', ')}, or all.`);
    return chosen;
  };
  return {
    ...values,
    stores: choice('stores', 'all'),
    suites: choice('suites', values.workloads || values.list ? 'all' : 'peers'),
    workloads: values.workloads?.split(','),
    contenders: values.contenders?.split(','),
    rounds: values.rounds ? positive('rounds') : 3,
    sizes: Object.fromEntries(
      ['jobs', 'backlog', 'seconds'].filter((name) => values[name]).map((name) => [name, positive(name)]),
    ),
    json: values.json ?? join(import.meta.dirname, 'results', `${new Date().toISOString().replaceAll(':', '')}.json`),
  };
}
