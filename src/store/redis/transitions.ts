import { NEVER } from '../../model/gate.ts';
import type { FinalState, NewJob } from '../../model/job.ts';
import type { Change, Claim, ClaimRequest, Written } from '../contract.ts';
import type { StoreClock } from '../store-clock.ts';
import type { QueueKeys } from './queue-keys.ts';
import { addArguments, changeArguments, FAR, type JobsReply, readFound, stateDigits } from './wire.ts';

/** A script blocks the server, so a large add is several. */
const JOBS_PER_ADD = 500;

export async function add(queue: QueueKeys, clock: StoreClock, jobs: readonly NewJob[]): Promise<string[]> {
  const ids = jobs.map(({ id }) => id);
  const encode = (from: number) => addArguments(jobs.slice(from, from + JOBS_PER_ADD));
  for (let from = 0, given = encode(0); given.length > 0; from += JOBS_PER_ADD) {
    const adding = queue.run<[number, ...[number, string][]]>('add', given);
    // The next part is encoded while the server stores this one.
    given = encode(from + JOBS_PER_ADD);
    const [now, ...others] = await adding;
    clock.set(now);
    for (const [at, id] of others) ids[from + at] = id;
  }
  return ids;
}

type ClaimReply = [
  now: number,
  written: Written[],
  jobs: JobsReply,
  nextAt: number,
  overdueAt: number,
  solo: number,
  control: number,
];

export async function claim(
  queue: QueueKeys,
  clock: StoreClock,
  { changes, ...request }: ClaimRequest,
): Promise<Claim> {
  const given = changeArguments(changes, [JSON.stringify(request)]);
  const [now, written, jobs, nextAt, overdueAt, solo, controlVersion] = await queue.run<ClaimReply>('claim', given);
  clock.set(now);
  const time = (at: number) => (at < FAR ? at : NEVER);
  return {
    written,
    jobs: readFound(jobs),
    nextAt: time(nextAt),
    overdueAt: time(overdueAt),
    soloWaiting: solo === 1,
    controlVersion,
  };
}

export async function extend(queue: QueueKeys, leases: readonly { id: string; token: string }[], length: number) {
  const versions = await queue.run<number[]>('extend', [length, ...leases.flatMap(({ id, token }) => [id, token])]);
  return versions.map((version) => version || undefined);
}

export function write(queue: QueueKeys, changes: readonly Change[]): Promise<Written[]> {
  return queue.run('write', changeArguments(changes));
}

export async function prune(
  queue: QueueKeys,
  state: FinalState,
  before: number,
  limit: number,
): Promise<number | undefined> {
  const digit = stateDigits([state]);
  const aged = readFound(await queue.run<JobsReply>('aged', [digit, before, limit]));
  if (aged.length > 0)
    await write(
      queue,
      aged.map((job) => ({ job, next: null })),
    );
  const [, oldest] = await queue.link.ask((redis) =>
    redis.zrange(`${queue.prefix}:finished:${digit}`, '0', '0', 'WITHSCORES'),
  );
  return oldest === undefined ? undefined : Number(oldest);
}
