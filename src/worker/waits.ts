import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Duration } from '../model/duration.ts';
import { type History, MAX_STEPS_BYTES, readHistory, stepsBytes } from '../model/history.ts';
import type { StoredJob } from '../model/job.ts';
import { dependencies } from '../model/job-refs.ts';
import { check, duration, options, name as waitName } from '../model/options.ts';
import { replacements } from '../model/replace.ts';
import { stableId } from '../model/stable-id.ts';
import { PermanentFailure } from '../model/verdict.ts';
import {
  type Dependency,
  describeRef,
  findWait,
  isMet,
  type JobRef,
  type Join,
  toRefs,
  type Wait,
  withWait,
} from '../model/waits.ts';
import type { Context } from '../runtime/context.ts';
import { findBehind, findCycle } from '../runtime/flows/cycles.ts';
import { type Found, findJobs, nameOf, requireFound } from '../runtime/flows/edges.ts';
import { JoinRecords, slots } from '../runtime/flows/join-records.ts';
import { Review } from '../runtime/flows/review.ts';
import { requireFlows } from '../runtime/rewrite.ts';
import type { Steps } from './steps.ts';

/** What a job's waits need from its run. */
export interface WaitHost {
  readonly context: Context;
  readonly queue: string;
  /** The job as last read or written. It throws if the run is a bundle's or in a batch. */
  alone(call: string): StoredJob;
  /** These reject with the signal's reason if the lease is gone or the run is over. */
  amend(id: string, change: (history: History) => History): Promise<void>;
  refresh(): Promise<void>;
  /** Ends the run, to begin again when the wait is over. It never settles, so no `catch` or later line of the handler runs. */
  suspend(wait: Wait): Promise<never>;
}

const WARN_AFTER = 5000;

const receiveOptions = options({ timeout: duration.optional() });

export async function sleep(host: WaitHost, name: string, length: Duration): Promise<void> {
  const history = begin(host, 'job.sleep', name);
  // A job that a store has given out is due, whatever this process makes of the time.
  const now = Math.max(host.context.store.now(), host.alone('job.sleep').changedAt);
  const asked: Wait = { kind: 'sleep', name, until: now + argument(duration, length, 'job.sleep: the duration') };
  const stored = findWait(history.waits, asked);
  if ((stored ?? asked).until > now) await suspend(host, history, stored ?? asked);
}

export async function receive(host: WaitHost, name: string, given: { timeout?: Duration } = {}): Promise<unknown> {
  const history = begin(host, 'job.receive', name);
  const { timeout } = argument(receiveOptions, given, 'job.receive');
  const job = host.alone('job.receive');
  const now = Math.max(host.context.store.now(), job.changedAt);
  const asked = { kind: 'receive', name, until: timeout === undefined ? undefined : now + timeout } as const;
  const wait = { ...asked, ...findWait(history.waits, asked) };
  if (wait.sent || wait.timedOut) return wait.sent?.value;
  if (wait.until === undefined || wait.until > now) return suspend(host, history, wait);

  // The version decides between this write and a send that races it.
  await requireFlows(host);
  await host.amend(job.id, (latest) =>
    findWait(latest.waits, asked)?.sent
      ? latest
      : { ...latest, waits: withWait(latest.waits, { ...wait, timedOut: true }) },
  );
  return findWait(begin(host, 'job.receive', name).waits, asked)?.sent?.value;
}

export async function join(host: WaitHost, name: string, given: readonly (string | JobRef)[]): Promise<Dependency[]> {
  const { context, queue } = host;
  const stored = () => findWait(begin(host, 'job.join', name).waits, { kind: 'join', name });
  const refs = toRefs(argument(dependencies, given, 'job.join: the jobs'), queue);
  if (!stored() && refs.length === 0) return [];
  const known = stored() ? undefined : await open(host, name, refs);
  if (!isMet(stored() as Join)) {
    await new Review(host).resume([{ queue, job: host.alone('job.join') }], { known });
    await host.refresh();
  }
  const latest = stored() as Join;
  if (isMet(latest)) return outcomesOf(context, latest);
  // Only once it is registered, so that of two jobs which join each other at one moment, at least one sees that.
  const circular = await findCycle(host, queue, host.alone('job.join'), refs);
  if (circular) throw deadlock(`${describeRef(circular)} is this one, or waits for it`);
  return host.suspend(latest);
}

export async function outcomesOf(context: Context, { id, count }: Join): Promise<Dependency[]> {
  const found = await new JoinRecords({ context }).outcomes(slots(id, 0, count));
  if (found.every((outcome) => outcome !== undefined)) return found;
  throw new PermanentFailure('The stored outcomes of the jobs that this one waited for are missing', {
    code: 'outcomes_missing',
  });
}

export function pending(): Promise<never> {
  return new Promise(() => {});
}

/** A step that is under way beside a wait ends first, or the next run would repeat it. */
export async function stepsDone({ context, queue }: WaitHost, steps: Steps | undefined, wait: Wait): Promise<void> {
  // A step whose lease has just been confirmed is under way one tick later.
  await Promise.resolve();
  if (!steps?.underWay.size) return;
  const cancelWarning = context.timers.after(WARN_AFTER, () => {
    const names = [...steps.underWay.values()].join(`', '`);
    context.logger.warn(
      { queue, id: steps.id },
      `The wait '${wait.name}' begins once step '${names}' ends, so it cannot be inside that step`,
    );
  });
  while (steps.underWay.size > 0) await Promise.allSettled(steps.underWay.keys());
  cancelWarning();
  // The error of a step that failed gets to end the run first.
  await nextTurn();
}

async function open(host: WaitHost, name: string, refs: JobRef[]): Promise<Found> {
  const job = host.alone('job.join');
  const known = await findJobs(host, refs);
  permanently(() => requireFound(known, refs, job.tenant));
  const behind = await findBehind(host, host.queue, job, refs, known);
  if (behind) throw deadlock(`${describeRef(behind)} is behind this one in an ordered lane`);
  const fresh: Join = {
    kind: 'join',
    name,
    // The same in every run, so that a list which a lost run stored is not left behind.
    id: stableId(host.queue, job.id, replacements(job), name, ...refs.map(nameOf)).slice(0, job.id.length),
    count: refs.length,
    ifFailed: 'run',
    met: 0,
  };
  requireRoom(readHistory(job.history), fresh);
  await requireFlows(host);
  await new JoinRecords(host).putLists([{ join: fresh, refs }]);
  await host.amend(job.id, (latest) =>
    findWait(latest.waits, fresh) ? latest : { ...latest, waits: withWait(latest.waits, fresh) },
  );
  return known;
}

function deadlock(reason: string): PermanentFailure {
  return new PermanentFailure(`${reason}, so the join could never end`, { code: 'join_deadlock' });
}

function begin(host: WaitHost, call: string, name: string): History {
  const job = host.alone(call);
  argument(waitName, name, `${call}: the name`);
  return readHistory(job.history);
}

async function suspend(host: WaitHost, history: History, wait: Wait): Promise<never> {
  requireRoom(history, wait);
  await requireFlows(host);
  return host.suspend(wait);
}

function requireRoom(history: History, wait: Wait): void {
  if (stepsBytes({ ...history, waits: withWait(history.waits, wait) }) <= MAX_STEPS_BYTES) return;
  throw new PermanentFailure(
    `The wait '${wait.name}' cannot be stored: the job's steps and waits are over the limit of 160 KiB`,
    {
      code: 'step_not_storable',
    },
  );
}

const argument: typeof check = (schema, value, subject) => permanently(() => check(schema, value, subject));

/** For a refusal that every retry would meet too. */
function permanently<Result>(call: () => Result): Result {
  try {
    return call();
  } catch (error) {
    throw Object.assign(error as Error, { verdict: 'permanent' });
  }
}
