import { isDeepStrictEqual } from 'node:util';
import { readHistory } from '../model/history.ts';
import type { Lease, StoredJob } from '../model/job.ts';
import type { Policy } from '../model/policy.ts';
import { expire, handBack, settle, type Transition } from '../model/transition.ts';
import { toJob } from '../model/view.ts';
import type { Change, Written } from '../store/contract.ts';
import type { Ending, Run, RunHost } from './run.ts';

/** What the writing of endings needs from a worker. */
export interface SettlementHost extends RunHost {
  /** Repeats a store call until the worker gives up. */
  insist<Result>(call: (repeat: boolean) => Promise<Result>): Promise<Result>;
  /** Someone changed the job meanwhile, so the ending must be worked out and written again. */
  again(run: Run): void;
  /** Nothing more will be written for the run. */
  finished(run: Run): void;
  track(hook: Promise<unknown>): void;
}

interface Entry extends Change {
  run: Run;
  ending: Ending;
  transition: Transition;
}

/** The endings of some runs as one write, and what follows from the store's answer. */
export class Settlement {
  readonly changes: Entry[] = [];
  readonly runs: readonly Run[];
  readonly #host: SettlementHost;

  constructor(host: SettlementHost, runs: readonly Run[]) {
    this.#host = host;
    this.runs = runs;
    const now = host.context.store.now();
    let pattern: { lease: Lease; transition: Transition } | undefined;
    for (const run of runs) {
      // The members of a bundle share their jitter, so that they fall due together.
      const chance = Math.random();
      for (const job of run.claim.jobs) {
        const ending = run.leftOut?.get(job.id) ?? run.ending ?? 'unstarted';
        const bare = isBareSuccess(job, ending);
        const transition: Transition =
          bare && pattern?.lease === run.claim.lease
            ? { ...pattern.transition, next: { ...pattern.transition.next, runAt: job.runAt } }
            : decide(job, run, ending, host.policy, { now, chance });
        if (bare && pattern?.lease !== run.claim.lease) pattern = { lease: run.claim.lease, transition };
        const next = transition.drop ? null : transition.next;
        this.changes.push({
          job,
          token: run.claim.lease.token,
          next,
          effect: transition.effect,
          run,
          ending,
          transition,
        });
      }
    }
  }

  /** Synchronous unless a change was refused. */
  conclude(written: readonly Written[]): Promise<void> | undefined {
    const refused: Entry[] = [];
    this.changes.forEach((entry, at) => {
      if (typeof written[at] === 'number') this.#announce(entry);
      else refused.push(entry);
    });
    const open = new Set(refused.map(({ run }) => run));
    for (const run of this.runs) if (!open.has(run)) this.#host.finished(run);
    return refused.length > 0 ? this.#reconsider(refused, open) : undefined;
  }

  async #reconsider(refused: Entry[], runs: Set<Run>): Promise<void> {
    const { context, queue } = this.#host;
    const ids = refused.map(({ job }) => job.id);
    const current = await this.#host.insist(() => context.store.get(queue, ids)).catch(() => undefined);
    for (const run of runs) run.claim.jobs = [];
    refused.forEach((entry, at) => {
      const job = current?.[at];
      if (job && job.lease?.token === entry.token) entry.run.claim.jobs.push(job);
      else if (current && wasWritten(entry, job)) this.#announce(entry);
      else if (typeof entry.ending === 'object') {
        context.logger.warn(
          { queue, id: entry.job.id, verdict: entry.ending.verdict },
          'The lease was lost, so the verdict is refused',
        );
      }
    });
    for (const run of runs) {
      if (run.claim.jobs.length > 0) this.#host.again(run);
      else this.#host.finished(run);
    }
  }

  #announce({ job, run, ending, transition: { next } }: Entry): void {
    if (ending === 'unstarted') return;
    const { context, queue, settings, policy } = this.#host;
    const outcome = typeof ending === 'object' ? ending : undefined;
    const verdict = outcome && next.state === 'cancelled' ? 'cancelled' : outcome?.verdict;
    context.events.emit('settled', { queue, job, next, verdict });
    if (!outcome || verdict === 'succeeded' || verdict === 'snoozed' || verdict === 'suppressed') return;

    const fields = { queue, id: job.id, verdict, state: next.state, code: next.code || undefined };
    context.logger[next.state === 'dead' || next.state === 'parked' ? 'warn' : 'debug'](
      fields,
      `A run ended ${verdict}`,
    );
    // A bundle is one handler call, so it is one call of the hook.
    if (!settings.onError || (ending === run.ending && job.id !== run.spokesman)) return;
    const stored = toJob(queue, { ...job, ...next, lease: undefined }, policy, next.changedAt);
    if (run.job?.id === job.id) stored.data = run.job.data;
    const hook = async () => settings.onError?.(outcome.thrown, stored);
    this.#host.track(hook().catch((err) => context.logger.error({ err, queue, id: job.id }, 'onError threw')));
  }
}

function decide(
  job: StoredJob,
  run: Run,
  ending: Ending,
  policy: Policy,
  moment: { now: number; chance: number },
): Transition {
  if (typeof ending === 'object') return settle(job, run.claim.lease, ending, policy, moment);
  return ending === 'expired' ? expire(job, policy, moment.now) : handBack(job, policy, moment.now);
}

/** A first run that returned nothing and noted nothing. Under one lease, all such runs end alike. */
function isBareSuccess({ history }: StoredJob, ending: Ending): boolean {
  if (history !== '' || typeof ending !== 'object' || ending.verdict !== 'succeeded') return false;
  return ending.result === undefined && ending.detail === undefined && !ending.sent && !ending.error;
}

/** Whether an earlier send of this very change was applied, and only its reply was lost. */
function wasWritten({ next, ending }: Entry, job: StoredJob | undefined): boolean {
  if (!job || !next) return !job && !next;
  if (typeof ending !== 'object') return job.history === next.history;
  const own = readHistory(next.history).runs?.at(-1);
  return readHistory(job.history).runs?.some((run) => isDeepStrictEqual(run, own)) ?? false;
}
