import type { Command } from 'commander';
import { VerdictqError } from '../model/errors.ts';
import type { TenantScope } from '../model/filter.ts';
import { clipped } from '../model/text.ts';
import type { Shell } from './shell.ts';
import { lengthText, table } from './table.ts';

export function registerSchedules(program: Command, shell: Shell): void {
  program
    .command('schedules')
    .helpGroup('Queues:')
    .description("list a queue's schedules, and when each next fires")
    .argument('<queue>')
    .option('--tenant <name>', "only this tenant's schedules")
    .action(async (name: string, flags: TenantScope) => {
      const schedules = await (await shell.queue(name)).schedules(flags);
      shell.print(schedules, () =>
        schedules.length === 0
          ? 'No schedules.'
          : table(schedules, {
              name: (schedule) => schedule.name,
              tenant: (schedule) => schedule.tenant,
              when: ({ cron, every }) => cron ?? (every && `every ${lengthText(every)}`),
              zone: (schedule) => schedule.timeZone,
              missed: (schedule) => schedule.missed,
              next: (schedule) => schedule.nextAt,
              data: (schedule) => clipped(JSON.stringify(schedule.data), 50),
              error: (schedule) => schedule.error,
            }),
      );
    });

  program
    .command('unschedule')
    .helpGroup('Queues:')
    .description('delete a schedule, until code registers it again')
    .argument('<queue>')
    .argument('<name>')
    .option('--tenant <name>', "the schedule's tenant")
    .action(async (queue: string, name: string, flags: TenantScope) => {
      if (!(await (await shell.queue(queue)).unschedule(name, flags))) {
        throw new VerdictqError(
          'NOT_FOUND',
          `Queue '${queue}' has no schedule '${name}'. Check the name and --tenant.`,
        );
      }
      shell.print({ queue, name, removed: true }, () => `Deleted schedule ${name}.`);
    });
}
