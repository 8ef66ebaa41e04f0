import type { Command } from 'commander';
import type { Lane, LanesOptions } from '../client/lanes.ts';
import type { Queue } from '../client/queue.ts';
import { clipped } from '../model/text.ts';
import { positiveInteger } from './flags.ts';
import { limitsText } from './limit-text.ts';
import type { Shell } from './shell.ts';
import { table } from './table.ts';

export interface LaneFlags {
  tenant?: string;
  key?: string;
}

export function registerLanes(program: Command, shell: Shell): void {
  program
    .command('lanes')
    .helpGroup('Queues:')
    .description("show each lane's backlog, and why it is closed")
    .argument('<queue>')
    .option('--tenant <name>', "only this tenant's lanes")
    .option('--limit <n>', 'lanes on a page, up to 10,000 (default: 100)', positiveInteger)
    .option('--cursor <cursor>', 'go on from the page before')
    .action(async (name: string, flags: LanesOptions) => {
      const page = await (await shell.queue(name)).lanes(flags);
      shell.print(page, () =>
        page.lanes.length === 0
          ? 'No lane has a backlog, a pause or an override.'
          : table(page.lanes, {
              tenant: (lane) => lane.tenant,
              key: (lane) => clipped(lane.key, 60) ?? '(none)',
              ready: (lane) => lane.ready,
              scheduled: (lane) => lane.scheduled,
              running: (lane) => lane.running,
              status: (lane) => lane.closed ?? 'open',
              until: (lane) => lane.closedUntil,
              failures: (lane) => lane.failures || undefined,
              override: (lane) => limitsText(lane.override),
            }),
      );
      shell.noteNextPage(page);
    });

  for (const [verb, does, done] of [
    ['pause', 'start no more jobs of a queue or lane, across the fleet', 'Paused'],
    ['resume', 'undo a pause', 'Resumed'],
  ] as const) {
    withLaneFlags(program.command(verb).helpGroup('Queues:').description(does).argument('<queue>')).action(
      async (name: string, flags: LaneFlags) => {
        const queue = await shell.queue(name);
        const lane = laneOf(queue, flags);
        await (lane ?? queue)[verb]();
        shell.print({ queue: name, ...flags, paused: verb === 'pause' }, () => `${done} ${subjectText(name, flags)}.`);
        if (lane && verb === 'resume' && (await queue.policy()).paused) shell.note('The whole queue is still paused.');
      },
    );
  }
}

export function withLaneFlags(command: Command): Command {
  return command
    .option('--key <key>', 'one lane, in place of the whole queue')
    .option('--tenant <name>', "the lane's tenant; without --key, only its jobs that have no key");
}

export function laneOf(queue: Queue, { tenant, key }: LaneFlags): Lane | undefined {
  return tenant === undefined && key === undefined ? undefined : queue.lane({ tenant, key });
}

export function subjectText(queue: string, { tenant, key }: LaneFlags): string {
  if (tenant === undefined && key === undefined) return `queue ${queue}`;
  const names = [tenant ? `tenant ${tenant}` : 'no tenant', key ? `key ${key}` : 'no key'];
  return `the lane of ${queue} with ${names.join(' and ')}`;
}
