import { readFileSync } from 'node:fs';
import { Command, Option } from 'commander';
import { registerAdd } from './add.ts';
import { registerHealth } from './health.ts';
import { registerJobs } from './jobs.ts';
import { registerLanes } from './lanes.ts';
import { registerMigrate } from './migrate.ts';
import { registerMoves } from './moves.ts';
import { registerNotify } from './notify.ts';
import { registerPolicy } from './policy.ts';
import { registerSchedules } from './schedules.ts';
import { registerServe } from './serve.ts';
import type { Shell } from './shell.ts';
import { registerTransfer } from './transfer.ts';
import { registerWebhooks } from './webhooks.ts';
import { registerWork } from './work.ts';

/** In the order of the help. Each loads what is heavy only when its command runs. */
const COMMANDS = [
  registerAdd,
  registerWork,
  registerJobs,
  registerMoves,
  registerLanes,
  registerPolicy,
  registerSchedules,
  registerHealth,
  registerServe,
  registerMigrate,
  registerTransfer,
  registerWebhooks,
  registerNotify,
];

export function createProgram(shell: Shell): Command {
  const { description, version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  const program = new Command('verdictq')
    .description(description)
    .version(version)
    .option(
      '-s, --store <url>',
      'sqlite:, postgres://, redis:// or nats:// (env: VERDICTQ_STORE, else sqlite:verdictq.db)',
    )
    .addOption(new Option('-n, --namespace <name>', 'keeps applications in one store apart').env('VERDICTQ_NAMESPACE'))
    .addOption(new Option('--postgres-schema <name>', 'if it is not verdictq').env('VERDICTQ_POSTGRES_SCHEMA'))
    .option('--json', 'print JSON for programs')
    .option('--no-migrate', 'refuse a store that would have to be set up or migrated')
    .option('--verbose', 'log debug entries too')
    .configureHelp({ showGlobalOptions: true })
    // The shell reports every error, so that each is made safe to show in one place.
    .configureOutput({ outputError() {} })
    .exitOverride();
  for (const register of COMMANDS) register(program, shell);
  return program;
}
