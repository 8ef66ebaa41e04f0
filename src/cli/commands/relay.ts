import { type Command, Option } from 'commander';
import type { Cli } from '../cli.ts';
import { duration, positiveInteger } from '../input/flags.ts';

interface Flags {
  to: string;
  toNamespace?: string;
  ordered: boolean;
  size?: number;
  lease?: number;
}

export function registerRelay(program: Command, cli: Cli): void {
  program
    .command('relay')
    .helpGroup('Operations:')
    .description('take the jobs that relayQueue() adds on this store to their queues on another')
    .argument('<queues...>', 'as they are named on the target')
    .addOption(new Option('--to <url>', 'the target store').env('VERDICTQ_RELAY_TO').makeOptionMandatory())
    .option('--to-namespace <name>', "default: the source's")
    .option('--no-ordered', "take a lane's jobs many at a time, in any order")
    .option('--size <n>', 'the most jobs in one write (default: 500)', positiveInteger)
    .option('--lease <duration>', 'how soon another relay takes over from one that died (default: 30s)', duration)
    .action((queues: string[], flags: Flags) => run(cli, queues, flags));
}

async function run(cli: Cli, queues: string[], { to, toNamespace, ...settings }: Flags): Promise<void> {
  const stopped = cli.shutdownRequested();
  const { connect } = await import('../../client/connect.ts');
  const { relay } = await import('../../relay/relay.ts');
  const source = await cli.connect({ create: true });
  const namespace = toNamespace ?? source.namespace;
  const target = await connect(to, { namespace, migrate: cli.flags.migrate, logger: cli.logger });
  try {
    for (const queue of new Set(queues)) await relay(source, target, { queue, ...settings });
    cli.logger.info({ queues, pid: process.pid }, 'Relaying');
    await stopped;
  } finally {
    await source.close();
    await target.close();
  }
}
