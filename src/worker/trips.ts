import { newId } from '../model/id.ts';
import type { Claim, ClaimRequest } from '../store/contract.ts';
import { byBundle } from './bundles.ts';
import { HeldClaim } from './held-claim.ts';
import { Run } from './run.ts';
import { Settlement, type SettlementHost } from './settlement.ts';

/** What the trips to the store need from a worker. */
export interface TripHost extends SettlementHost {
  readonly id: string;
  readonly capacity: number;
  /** How many more runs could start now. */
  readonly room: number;
  /** It has given up on the store, and what is unwritten waits out its lease. */
  readonly stopped: boolean;
  claimed(runs: Run[], report: Claim): void;
  /** A trip has come back, well or not. */
  returned(): void;
}

const MAX_RUNS_PER_TRIP = 1000;
/** Below this, splitting a worker's slots over two trips costs more than it hides. */
const SPLIT_FROM = 32;
const AFTER_REFUSAL = 1000;
/** A timer may fire this much before its time. */
const EARLY = 2;

/** A worker's conversation with the store. Each trip writes the endings so far and claims for the free slots. */
export class Trips {
  readonly #host: TripHost;
  readonly #maxInFlight: number;
  #ended: Run[] = [];
  #inFlight = 0;
  /** Slots that claims in flight may fill. */
  #reserved = 0;
  /** Runs whose ending the store has refused to write, and which keep their slots so that the fault does not spread. */
  #stuck = 0;
  /** Since the last claim left, there has been word of a job. */
  #hinted = false;
  /** The last claim got all that it asked for. */
  #plentiful = false;
  /** It is time to hear the store's report, free slot or not. */
  #due = false;
  #soloWaiting = false;
  #soloRun: Run | undefined;
  #departure: NodeJS.Immediate | undefined;
  #cancelAlarm: (() => void) | undefined;
  #claiming = true;
  #asideUntil = 0;
  #cancelAside: (() => void) | undefined;

  constructor(host: TripHost) {
    this.#host = host;
    this.#maxInFlight = host.capacity >= SPLIT_FROM ? host.context.store.trips : 1;
  }

  get busy(): boolean {
    return this.#inFlight > 0 || this.#departure !== undefined;
  }

  readonly wake = (): void => {
    this.#hinted = true;
    this.#prepare();
  };

  readonly poll = (): void => {
    this.#due = true;
    this.wake();
  };

  carry(run: Run): void {
    this.#ended.push(run);
    this.#prepare();
  }

  /** The run's ending is written, or never will be. */
  forget(run: Run): void {
    if (run !== this.#soloRun) return;
    this.#soloRun = undefined;
    this.#host.context.soloPermit.giveBack();
    this.wake();
  }

  standAside(length: number): void {
    const { timers } = this.#host.context;
    if (!this.#claiming || timers.elapsed() + length <= this.#asideUntil) return;
    this.#asideUntil = timers.elapsed() + length;
    this.#cancelAside?.();
    this.#cancelAside = timers.after(length, () => {
      this.#cancelAside = undefined;
      this.poll();
    });
  }

  stopClaiming(): void {
    this.#claiming = false;
    this.#cancelAside?.();
    this.#cancelAlarm?.();
  }

  /** Waits out this turn of the event loop, so that all the runs that end in it share the trip. */
  #prepare(): void {
    if (this.#inFlight >= this.#maxInFlight || !this.#hasErrand()) return;
    this.#departure ??= setImmediate(() => {
      this.#departure = undefined;
      if (this.#hasErrand()) void this.#travel();
      else this.#host.returned();
    });
  }

  #hasErrand(): boolean {
    return (
      this.#ended.length > 0 ||
      (this.#claiming && (this.#due || ((this.#hinted || this.#plentiful) && this.#limit() > 0)))
    );
  }

  #limit(): number {
    const room = this.#claiming && !this.#cancelAside ? this.#host.room - this.#reserved - this.#stuck : 0;
    return Math.max(0, Math.min(room, Math.ceil(this.#host.capacity / this.#maxInFlight), MAX_RUNS_PER_TRIP));
  }

  async #travel(): Promise<void> {
    const { context, queue, settings, policy, id } = this.#host;
    const { store, timers, soloPermit } = context;
    const settlement = new Settlement(this.#host, this.#ended.splice(0, MAX_RUNS_PER_TRIP));
    // The slots of endings that must wait for the next trip are not free yet.
    const limit = Math.max(0, this.#limit() - this.#ended.length);
    const solo = limit > 0 && this.#soloWaiting && soloPermit.take(this.wake);
    const token = newId(store.now());
    const request = {
      changes: settlement.changes,
      limit,
      token,
      worker: id,
      lease: settings.lease,
      maxBundle: policy.maxBundle,
      solo,
    };
    this.#due = false;
    if (limit > 0) this.#hinted = false;
    this.#inFlight += 1;
    this.#reserved += limit;
    this.#prepare();

    let sentAt = 0;
    const claim = await this.#host
      .insist((repeat) => {
        sentAt = timers.elapsed();
        return store.claim(queue, { ...request, repeat });
      })
      .catch((err) => {
        if (!this.#host.stopped) context.logger.error({ err, queue }, 'The store refused a claim');
      });
    this.#reserved -= limit;
    const concluding = claim ? settlement.conclude(claim.written) : this.#settleApart(settlement.runs);
    const runs = claim ? this.#runsOf(claim, sentAt + settings.lease) : [];
    const soloRun = solo ? runs.find((run) => run.claim.jobs.some((job) => job.solo)) : undefined;
    if (soloRun) this.#soloRun = soloRun;
    else if (solo) soloPermit.giveBack();
    this.#plan(claim || undefined, request, runs.length);
    if (claim) this.#host.claimed(runs, claim);
    if (concluding) await concluding;
    this.#inFlight -= 1;
    this.#prepare();
    this.#host.returned();
  }

  #runsOf({ jobs }: Claim, validUntil: number): Run[] {
    const { context, queue } = this.#host;
    const lease = jobs[0]?.lease;
    return lease
      ? byBundle(jobs).map((members) => new Run(this.#host, new HeldClaim(context, queue, members, lease, validUntil)))
      : [];
  }

  /** Decides when to come again. */
  #plan(
    claim: Claim | undefined,
    { limit, solo, changes }: Pick<ClaimRequest, 'limit' | 'solo' | 'changes'>,
    runs: number,
  ): void {
    const { store, timers, poll } = this.#host.context;
    const now = store.now();
    if (limit > 0) this.#plentiful = runs === limit;
    if (claim) {
      if (claim.soloWaiting && !this.#soloWaiting && !solo) this.#hinted = true;
      this.#soloWaiting = claim.soloWaiting;
    } else if (changes.length > 0) {
      // The fault may lie with an ending, and then a claim without it will work.
      this.#hinted = true;
    }
    // What is overdue already is the sweep's to report.
    const at = claim
      ? Math.min(claim.nextAt, claim.overdueAt > now ? claim.overdueAt : now + poll)
      : now + AFTER_REFUSAL;
    // A client's workers poll on the same beat, so that an idle process wakes once for all its queues.
    const untilBeat = poll - ((timers.elapsed() + EARLY) % poll) + EARLY;
    this.#cancelAlarm?.();
    if (this.#claiming) this.#cancelAlarm = timers.after(Math.min(at - now, untilBeat), this.poll);
  }

  /** After the store refused a shared write, so that one bad ending holds up no other. */
  async #settleApart(runs: readonly Run[]): Promise<void> {
    const { context, queue } = this.#host;
    for (const run of runs) {
      if (this.#host.stopped) return;
      const settlement = new Settlement(this.#host, [run]);
      try {
        await settlement.conclude(await this.#host.insist(() => context.store.write(queue, settlement.changes)));
      } catch (err) {
        context.logger.error({ err, queue, id: run.claim.jobs[0]?.id }, 'Could not write a verdict; trying again');
        this.#retryLater(run);
      }
    }
  }

  #retryLater(run: Run): void {
    if (run.claim.lapsed) {
      this.#host.finished(run);
      return;
    }
    this.#stuck += 1;
    // Alone again, since in a trip it would fail the claim too.
    setTimeout(async () => {
      await this.#settleApart([run]);
      this.#stuck -= 1;
      this.wake();
      this.#host.returned();
    }, AFTER_REFUSAL).unref();
  }
}
