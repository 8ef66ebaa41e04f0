import { type Command, InvalidArgumentError } from 'commander';
import type { DigestTiming, Notifications, QuietHours, Weekday } from '../delivery/notifications/index.ts';
import { VerdictqError } from '../model/errors.ts';
import { duration, positiveInteger } from './flags.ts';
import type { Shell } from './shell.ts';

export interface Scope {
  tenant?: string;
}

export interface PageFlags extends Scope {
  limit?: number;
  cursor?: string;
}

export async function openNotify(shell: Shell, { create = false } = {}): Promise<Notifications> {
  const { notifications } = await import('../delivery/notifications/index.ts');
  return notifications(await shell.connect({ create }));
}

/** A subcommand that takes `--tenant`. */
export function scoped(group: Command, name: string, does: string): Command {
  return group.command(name).description(does).option('--tenant <name>', 'whose it is');
}

export function paged(command: Command): Command {
  return command
    .option('--limit <n>', 'entries on a page, up to 1,000 (default: 100)', positiveInteger)
    .option('--cursor <cursor>', 'go on from the page before');
}

export function missing(what: string): never {
  throw new VerdictqError('NOT_FOUND', `There is no such ${what}. Check its name, the tenant and the namespace.`);
}

export const DIGEST_HELP = 'a window such as 10m, or daily, daily@18:00, weekly or weekly@friday@18:00';

export function digestTiming(text: string): DigestTiming {
  if (/^[\d.]/.test(text)) return { window: duration(text) };
  const [, every, on, at] = /^(daily|weekly)(?:@([a-z]+))?(?:@([\d:]+))?$/.exec(text.toLowerCase()) ?? [];
  if (!every) throw new InvalidArgumentError(`Give ${DIGEST_HELP}.`);
  // The library judges the day's name.
  return { every: every === 'daily' ? 'day' : 'week', on: on as Weekday | undefined, at };
}

export function quietHours(text: string): QuietHours {
  const [start, end, extra] = text.split(/\s*[-–]\s*/);
  if (start && end && !extra) return { start, end };
  throw new InvalidArgumentError('Give a start and an end, as in 22:00-07:00.');
}
