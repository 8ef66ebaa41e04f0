import { type Command, Option } from 'commander';
import type { ListOptions } from '../client/inspecting.ts';
import type { TenantScope } from '../model/filter.ts';
import { withFilterFlags } from './filter-flags.ts';
import { positiveInteger } from './flags.ts';
import { describeJob, jobTable } from './job-text.ts';
import type { Shell } from './shell.ts';

export function registerJobs(program: Command, shell: Shell): void {
  const jobs = program
    .command('jobs')
    .helpGroup('Jobs:')
    .description("list a queue's jobs")
    .argument('<queue>')
    .option('--limit <n>', 'jobs on a page, up to 10,000 (default: 100)', positiveInteger)
    .option('--cursor <cursor>', 'go on from the page before')
    .addOption(new Option('--order <order>', 'which come first (default: oldest)').choices(['oldest', 'newest']));
  withFilterFlags(jobs).action(async (name: string, flags: ListOptions) => {
    const page = await (await shell.queue(name)).list(flags);
    shell.print(page, () => (page.jobs.length > 0 ? jobTable(page.jobs) : 'No jobs match.'));
    shell.noteNextPage(page);
  });

  program
    .command('show')
    .helpGroup('Jobs:')
    .description('show one job, with its runs as a timeline')
    .argument('<queue>')
    .argument('<id>')
    .option('--tenant <name>', "find it only if it is this tenant's")
    .action(async (name: string, id: string, flags: TenantScope) => {
      const job = await (await shell.queue(name)).get(id, flags);
      if (!job) throw (await import('../client/binding.ts')).notFound(name, id);
      shell.print(job, () => describeJob(job));
    });
}
