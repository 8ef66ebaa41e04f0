import type { Command } from 'commander';
import type { Moved } from '../client/moving.ts';
import { invalid } from '../model/errors.ts';
import type { Filter } from '../model/filter.ts';
import type { Rate } from '../model/limits.ts';
import type { Move } from '../model/moves.ts';
import { withFilterFlags } from './filter-flags.ts';
import { positiveInteger, rate } from './flags.ts';
import type { Shell } from './shell.ts';
import { counted } from './table.ts';

interface MoveFlags extends Filter {
  all?: boolean;
  dryRun?: boolean;
  rate?: Rate<number>;
  limit?: number;
  by?: string;
}

const TAKEN = 'or its unique name is taken';
const CANCELS = 'A filter reaches dead or parked jobs only with --state dead,parked.';
const MOVES: { move: Move; does: string; done: string; skips: string }[] = [
  { move: 'redrive', does: 'run dead jobs again', done: 'Redrove', skips: `not dead, ${TAKEN}` },
  {
    move: 'release',
    does: 'run parked jobs, once their configuration is mended',
    done: 'Released',
    skips: `not parked, ${TAKEN}`,
  },
  {
    move: 'cancel',
    does: 'cancel unfinished jobs, and by id or --state dead or parked ones',
    done: 'Cancelled',
    skips: 'already finished',
  },
  { move: 'remove', does: 'delete jobs that are not running', done: 'Removed', skips: 'running' },
];

export function registerMoves(program: Command, shell: Shell): void {
  for (const { move, does, done, skips } of MOVES) {
    const command = program
      .command(move)
      .helpGroup('Jobs:')
      .description(does)
      .argument('<queue>')
      .argument('[id]', 'one job; or else give filters, or --all')
      .option('--all', 'every job that it applies to')
      .option('--dry-run', 'count the jobs and change nothing')
      .option('--rate <rate>', 'no faster than this: 50 a second, or as in 500/10m', rate)
      .option('--limit <n>', 'stop after this many, oldest first', positiveInteger)
      .option('--by <name>', "who did it, for the jobs' history (default: your user name)")
      .addHelpText('after', `\nExample:\n  verdictq ${move} purges --key fra --since 2h --rate 50 --dry-run`);
    withFilterFlags(command).action(async (queue: string, id: string | undefined, flags: MoveFlags) => {
      const moved = await run(shell, move, queue, id, flags);
      const jobs = counted(moved.count, 'job');
      shell.print({ ...moved, dryRun: flags.dryRun }, () => [
        flags.dryRun ? `Would ${move} ${jobs}. Nothing was changed.` : `${done} ${jobs}.`,
        ...(moved.skipped > 0 ? [`Skipped ${counted(moved.skipped, 'job')}: ${skips}.`] : []),
      ]);
      if (move === 'cancel' && moved.count === 0 && !flags.state) shell.note(CANCELS);
    });
  }
}

async function run(shell: Shell, move: Move, name: string, id: string | undefined, flags: MoveFlags): Promise<Moved> {
  const { dryRun, rate, limit, by = shell.user, ...filter } = flags;
  if (id !== undefined) {
    const [extra] = Object.keys(filter).filter((field) => field !== 'tenant');
    if (extra) throw invalid(`Give an id or --${extra}, not both.`);
    return (await shell.queue(name))[move](id, { ...filter, dryRun, by });
  }
  if (Object.keys(filter).length === 0) {
    throw invalid(`Say which jobs to ${move}: an id, a filter such as --fingerprint or --group, or --all.`);
  }
  const queue = await shell.queue(name);
  // A bar needs the total, which costs a reading of the jobs.
  const total = process.stderr.isTTY && !dryRun ? (await queue[move](filter, { dryRun: true, limit })).count : 0;
  const onProgress = ({ count }: Moved) => shell.progress.update(move, count, total ? count / total : undefined);
  return queue[move](filter, { dryRun, rate, limit, by, onProgress });
}
