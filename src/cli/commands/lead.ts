import type { Command } from 'commander';
import { VerdictqError } from '../../model/errors.ts';
import type { Cli } from '../cli.ts';
import { type ReadyFlags, readyHostOption, readyPortOption, serveReadiness, watchReadiness } from '../readiness.ts';

export function registerLead(program: Command, cli: Cli): void {
  program
    .command('lead')
    .helpGroup('Operations:')
    .description('on NATS, lead queues in place of their workers, and run no job')
    .argument('[queues...]', 'default: all, also those that come later')
    .addOption(readyPortOption())
    .addOption(readyHostOption())
    .action((queues: string[], flags: ReadyFlags) => lead(cli, queues, flags));
}

async function lead(cli: Cli, queues: string[], flags: ReadyFlags): Promise<void> {
  const stopped = cli.shutdownRequested();
  let ready = false;
  await serveReadiness(cli, flags, () => ready);
  const client = await cli.connect();
  const { store } = (await import('../../client/internals.ts')).contextOf(client);
  if (!store.lead) throw new VerdictqError('UNSUPPORTED', 'Only NATS has leaders. This store needs no such process.');
  await client.lead(queues.length > 0 ? queues : undefined);
  cli.logger.info({ queues: queues.length > 0 ? queues : 'all', pid: process.pid }, 'Leading');
  void watchReadiness(cli, client, stopped, (now) => {
    ready = now;
  });
  await stopped;
}
