import type { Command } from 'commander';
import { invalid } from '../model/errors.ts';
import type { Shell } from './shell.ts';

export function registerMigrate(program: Command, shell: Shell): void {
  program
    .command('migrate')
    .helpGroup('Operations:')
    .description('set up the store, or bring it to the format of this release')
    .option('--print', "print PostgreSQL's script without connecting, for a role that may run DDL")
    .addHelpText('after', '\nExample:\n  verdictq migrate --print | psql -v ON_ERROR_STOP=1 "$ADMIN_URL"')
    .action(async ({ print }: { print?: boolean }) => {
      if (print) return printScript(shell);
      if (!shell.flags.migrate) throw invalid('migrate cannot run with --no-migrate.');
      await shell.connect({ create: true });
      shell.print({ migrated: true }, () => 'The store is up to date.');
    });
}

async function printScript(shell: Shell): Promise<void> {
  const { store = process.env.VERDICTQ_STORE, postgresSchema: schema } = shell.flags;
  if (store && !/^\s*postgres(ql)?:/i.test(store)) {
    throw invalid('Only PostgreSQL has a script to print. For this store, run `verdictq migrate` without --print.');
  }
  const sql = (await import('../store/postgres/migrations.ts')).migrationSql({ schema });
  shell.print({ sql }, () => sql.trimEnd().split(/\r?\n/));
}
