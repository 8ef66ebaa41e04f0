import type { Command } from 'commander';
import { invalid } from '../model/errors.ts';
import type { Shell } from './shell.ts';

export function registerMigrate(program: Command, shell: Shell): void {
  program
    .command('migrate')
    .helpGroup('Operations:')
    .description('set up the store, or bring it to the format of this release')
    .action(async () => {
      if (!shell.flags.migrate) throw invalid('migrate cannot run with --no-migrate.');
      await shell.connect({ create: true });
      shell.print({ migrated: true }, () => 'The store is up to date.');
    });
}
