import { type Command, InvalidArgumentError } from 'commander';
import type { Lane } from '../client/lanes.ts';
import type { Queue } from '../client/queue.ts';
import type { QueuePolicy } from '../client/rules.ts';
import { invalid } from '../model/errors.ts';
import type { LaneLimits, Rate } from '../model/limits.ts';
import { positiveInteger, rate } from './flags.ts';
import { type LaneFlags, laneOf, subjectText, withLaneFlags } from './lanes.ts';
import { limitsText } from './limit-text.ts';
import type { Shell } from './shell.ts';
import { fields, lengthText } from './table.ts';

/** `false` lifts the limit below. `inherit` takes this one out of the override. */
type Setting<Value> = Value | false | 'inherit' | undefined;
type Changes = { [Name in keyof LaneLimits<number>]?: Setting<LaneLimits<number>[Name]> };

interface OverrideFlags extends LaneFlags, Changes {
  laneMaxRunning?: Setting<number>;
  laneRate?: Setting<Rate<number>>;
  clear?: boolean;
}

const EXAMPLES = `
Flags change the override that is there. Each also takes "off", which lifts the limit that
the workers set, and "inherit", which goes back to it.

Examples:
  verdictq override purges --max-running 10 --lane-rate 5/s
  verdictq override webhooks --tenant acme --key ep_1 --rate 100/1m
  verdictq override purges --clear`;

export function registerPolicy(program: Command, shell: Shell): void {
  const queueCommand = (name: string, does: string) =>
    withLaneFlags(program.command(name).helpGroup('Queues:').description(does).argument('<queue>'));

  queueCommand('override', "lay your own limits over a queue's or a lane's; they outlast deploys")
    .option('--max-running <n>', 'runs at once, across the fleet', setting(positiveInteger))
    .option('--rate <rate>', 'starts: 50 a second, or as in 500/10m', setting(rate))
    .option('--lane-max-running <n>', 'runs at once in each lane of the queue', setting(positiveInteger))
    .option('--lane-rate <rate>', 'starts in each lane of the queue', setting(rate))
    .option('--ordered <on>', 'on: a lane runs one job at a time, in order', setting(on))
    .option('--breaker <failures/cooldown>', 'close a lane after failures in a row, as in 5/30s', setting(breaker))
    .option('--clear', 'remove the override first')
    .addHelpText('after', EXAMPLES)
    .action(async (name: string, { tenant, key, ...flags }: OverrideFlags) => {
      if (Object.keys(flags).length === 0) {
        throw invalid('Give a limit, such as --max-running 10, or --clear. `verdictq policy` shows those in force.');
      }
      const queue = await shell.queue(name);
      const lane = laneOf(queue, { tenant, key });
      await (lane ? overrideLane(lane, flags) : overrideQueue(queue, flags));
      await showPolicy(shell, queue, { tenant, key });
    });

  queueCommand('policy', 'show the rules in force for a queue or a lane').action(
    async (name: string, flags: LaneFlags) => showPolicy(shell, await shell.queue(name), flags),
  );
}

async function overrideLane(lane: Lane, { clear, laneMaxRunning, laneRate, ...changes }: OverrideFlags): Promise<void> {
  if (laneMaxRunning !== undefined || laneRate !== undefined) {
    throw invalid('--lane-max-running and --lane-rate are for every lane. For one, use --max-running and --rate.');
  }
  await lane.override(merged(clear ? undefined : (await lane.policy()).override, changes) ?? null);
}

async function overrideQueue(queue: Queue, flags: OverrideFlags): Promise<void> {
  const { maxRunning, rate, laneMaxRunning, laneRate, ordered, breaker } = flags;
  const { perLane: oldPerLane, ...old } = (flags.clear ? undefined : (await queue.policy()).override) ?? {};
  const perLane = merged(oldPerLane, { maxRunning: laneMaxRunning, rate: laneRate, ordered, breaker });
  await queue.override({ ...merged(old, { maxRunning, rate }), perLane });
}

/** `undefined` if no limit is left. */
function merged(old: LaneLimits<number> = {}, changes: Changes): LaneLimits<number> | undefined {
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  const kept = Object.entries({ ...old, ...Object.fromEntries(given) }).filter(
    ([, value]) => String(value) !== 'inherit',
  );
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

async function showPolicy(shell: Shell, queue: Queue, flags: LaneFlags): Promise<void> {
  const title = `In force for ${subjectText(queue.name, flags)}:`;
  const lane = await laneOf(queue, flags)?.policy();
  if (lane) {
    const override = limitsText(lane.override) || 'none';
    return shell.print(lane, () => [
      title,
      ...fields({ paused: lane.paused, limits: limitsText(lane) || 'none', override }),
    ]);
  }
  const policy = await queue.policy();
  shell.print(policy, () => [title, ...describePolicy(policy)]);
}

function describePolicy(policy: QueuePolicy): string[] {
  const { backoff, keep, override } = policy;
  const kept = Object.entries(keep).map(([state, time]) => `${state} ${time === 'forever' ? time : lengthText(time)}`);
  return fields({
    published: policy.published ? undefined : 'not yet: no worker has started, so these are the defaults',
    paused: policy.paused,
    limits: limitsText(policy) || 'none',
    'lane limits': limitsText(policy.perLane) || 'none',
    override: limitsText(override) || 'none',
    'lane override': limitsText(override?.perLane) || 'none',
    'max attempts': policy.maxAttempts,
    backoff: Array.isArray(backoff) ? backoff.map((step) => lengthText(step)).join(', ') : backoff,
    jitter: policy.jitter,
    timeout: lengthText(policy.timeout),
    'max losses': policy.maxLosses,
    'max bundle': policy.maxBundle,
    keep: kept.join(', '),
  });
}

function setting<Value>(parse: (text: string) => Value): (text: string) => Setting<Value> {
  return (text) => (text === 'off' ? false : text === 'inherit' ? text : parse(text));
}

function on(text: string): true {
  if (text === 'on') return true;
  throw new InvalidArgumentError('Give on, off or inherit.');
}

function breaker(text: string): { failures: number; cooldown: number } {
  if (!text.includes('/')) throw new InvalidArgumentError('Give the failures and the cooldown, as in 5/30s.');
  const { limit, per } = rate(text);
  return { failures: limit, cooldown: per };
}
