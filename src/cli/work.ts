import { type Command, Option } from 'commander';
import { duration, positiveInteger } from './flags.ts';
import type { Shell } from './shell.ts';
import type { WorkFlags } from './working.ts';

const EXAMPLE = `
SIGTERM or Ctrl-C stops gracefully, and a second one interrupts running jobs.

A module, in JavaScript or TypeScript:
  export default async (client) => {
    await client.queue('emails').work(async (job) => send(job.data), { concurrency: 20 });
  };`;

export function registerWork(program: Command, shell: Shell): void {
  program
    .command('work')
    .helpGroup('Jobs:')
    .description('run the workers that a module starts')
    .argument('<module>', 'a file whose default export is async (client) => { … }')
    .option('--until-empty', "exit when the module's queues have nothing ready or running")
    .option('--processes <n>', 'supervise this many processes, and restart one that dies', positiveInteger)
    .option('--grace <duration>', 'how long running jobs may go on after a signal (default: 25s)', duration)
    .addOption(new Option('--supervised').hideHelp())
    .addHelpText('after', EXAMPLE)
    .action(async (path: string, flags: WorkFlags) => {
      if (flags.processes && !flags.supervised) await (await import('./supervisor.ts')).supervise(shell, flags);
      else await (await import('./working.ts')).work(shell, path, flags);
    });
}
