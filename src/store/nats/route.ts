import type { Subscription } from '@nats-io/transport-node';
import { closedError, VerdictqError } from '../../model/errors.ts';
import type { NewJob } from '../../model/job.ts';
import type { Claim, ClaimRequest } from '../contract.ts';
import type { Watchers } from '../watchers.ts';
import { addEntries, cannotConflict } from './add-entry.ts';
import { Deposed } from './batches.ts';
import {
  type Answer,
  type Arguments,
  type Call,
  fromWire,
  isRepeatable,
  isWrite,
  type Operation,
  toWire,
} from './calls.ts';
import { unavailable } from './faults.ts';
import type { Log } from './log.ts';
import { Lull } from './lull.ts';
import { answers, send } from './remote.ts';
import { Seat, type SeatHost } from './seat.ts';
import { Whereabouts } from './whereabouts.ts';

/** A client that has no worker on a queue gives up its index, and the role, after this long with no use for them. */
const IDLE = 30_000;
/** A standby reads the log in steps this far apart, since many entries at once cost less than each alone. */
const FOLLOW_EVERY = 200;
const MAX_DETOURS = 20;

/** One client's way to one queue: it answers a call itself, sends it to the holder, or fills a vacancy. */
export class Route implements SeatHost {
  readonly #log: Log;
  readonly #watchers: Watchers;
  readonly #whereabouts: Whereabouts;
  readonly #lull = new Lull();
  #seat: Seat | undefined;
  #hints: Subscription | undefined;
  #watching = 0;
  #calls = 0;
  #calledAt = performance.now();
  #claimedAt = Number.NEGATIVE_INFINITY;
  #seatUsedAt = 0;
  #following = false;
  #followedAt = Number.NEGATIVE_INFINITY;
  #closed = false;

  constructor(log: Log, watchers: Watchers) {
    this.#log = log;
    this.#watchers = watchers;
    this.#whereabouts = new Whereabouts(log);
  }

  get working(): boolean {
    return this.#watching > 0 || performance.now() - this.#claimedAt < IDLE;
  }

  /** Whether nothing would be lost by closing this route. */
  get idle(): boolean {
    return !this.working && this.#calls === 0 && performance.now() - this.#calledAt > IDLE;
  }

  /** Jobs that cannot conflict need no index, so with no holder they go straight into the log. */
  add(jobs: readonly NewJob[]): Promise<string[]> {
    const alone = async () => {
      for (const entry of addEntries(jobs, this.#log.namespace.clock.now()))
        await this.#log.appendAnywhere('add', entry);
      this.announce();
      return jobs.map(({ id }) => id);
    };
    return this.call('add', [jobs], cannotConflict(jobs) ? alone : undefined);
  }

  claim(request: ClaimRequest): Promise<Claim> {
    this.#claimedAt = performance.now();
    const ask = () => this.call('claim', [request]);
    return this.#watching > 0 ? this.#lull.claim(request, this.#log.namespace.clock.now(), ask) : ask();
  }

  /** `alone` answers the call with no holder and no index. */
  async call<Name extends Operation>(
    name: Name,
    given: Arguments<Name>,
    alone?: () => Promise<Answer<Name>>,
  ): Promise<Answer<Name>> {
    this.#calledAt = performance.now();
    this.#calls += 1;
    try {
      return await this.#deliver({ name, given, now: this.#log.namespace.clock.now() }, alone);
    } finally {
      this.#calls -= 1;
    }
  }

  announce(): void {
    this.#watchers.wake(this.#log.names.name);
    this.#log.namespace.link.tell(this.#log.names.wake);
  }

  watch(listener: () => void): () => void {
    const { names, namespace } = this.#log;
    this.#hints ??= namespace.link.listen(names.wake, () => this.#watchers.wake(names.name));
    this.#lull.end();
    const remove = this.#watchers.add(names.name, () => {
      this.#lull.end();
      listener();
    });
    let watching = true;
    this.#watching += 1;
    return () => {
      if (!watching) return;
      watching = false;
      remove();
      if (--this.#watching > 0) return;
      this.#hints?.unsubscribe();
      this.#hints = undefined;
      this.#claimedAt = Number.NEGATIVE_INFINITY;
    };
  }

  /** Gives up an index that this client has no more use for. */
  async tidy(): Promise<void> {
    if (!this.working && this.#calls === 0 && performance.now() - this.#seatUsedAt > IDLE) await this.#leaveSeat();
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#leaveSeat();
  }

  async #deliver<Name extends Operation>(call: Call<Name>, alone?: () => Promise<Answer<Name>>): Promise<Answer<Name>> {
    const { names, namespace } = this.#log;
    let summoned = false;
    for (let detours = 0; detours < MAX_DETOURS; detours++) {
      if (this.#seat?.holding) {
        try {
          return await this.#useSeat().asHolder(call);
        } catch (error) {
          if (!(error instanceof Deposed)) throw error;
          this.#whereabouts.forget();
          continue;
        }
      }

      const term = await this.#whereabouts.find(!alone);
      if (this.#seat?.holding) continue;
      if (term !== undefined) {
        const reply = await send<Answer<Name>>(namespace.link, `${names.call}.${term}`, toWire(call));
        if (reply.outcome === 'failed')
          throw new VerdictqError(reply.code, reply.message, { retryable: reply.retryable });
        if (reply.outcome === 'answered') {
          if (this.working) void this.#follow(term, reply);
          return fromWire(call, reply.result);
        }
        if (reply.outcome === 'absent' || reply.outcome === 'silent') this.#whereabouts.lose(term);
        else this.#whereabouts.forget();
        if ((reply.outcome === 'silent' || reply.outcome === 'forgotten') && !isRepeatable(call)) this.#unanswered();
      } else if (alone) return alone();
      else if (!summoned && !this.#seat?.replica.warm) {
        // A standby takes over at once, where this client would first have to read the whole log.
        summoned = true;
        if (this.#whereabouts.gone) await answers(namespace.link, names.standby, this.#whereabouts.gone);
      } else if (isWrite(call) || this.working) await this.#replace(this.#whereabouts.gone);
      else return this.#useSeat().read(call);
    }
    return this.#unanswered();
  }

  #unanswered(): never {
    throw unavailable(`the holder of '${this.#log.names.name}' did not answer, and is being replaced. Try again`);
  }

  async #replace(term: string | undefined): Promise<void> {
    const seat = this.#useSeat();
    await seat.replace(term);
    if (seat.replica.holder !== term) this.#whereabouts.forget();
  }

  /** Keeps a worker's index close behind the holder's, and relieves a holder that is not a worker. */
  async #follow(term: string, holder: { seq: number; working: boolean }): Promise<void> {
    if (this.#following || this.#closed || performance.now() - this.#followedAt < FOLLOW_EVERY) return;
    this.#following = true;
    try {
      const seat = this.#useSeat();
      if (!holder.working) await this.#replace(term);
      else await seat.standBy(holder.seq);
    } catch (err) {
      if (!this.#closed)
        this.#log.namespace.link.logger?.warn({ err, queue: this.#log.names.name }, 'Could not read the stream');
    } finally {
      this.#following = false;
      this.#followedAt = performance.now();
    }
  }

  #useSeat(): Seat {
    if (this.#closed) throw closedError();
    this.#seatUsedAt = performance.now();
    this.#seat ??= new Seat(this.#log, this);
    return this.#seat;
  }

  async #leaveSeat(): Promise<void> {
    const seat = this.#seat;
    this.#seat = undefined;
    await seat?.close();
  }
}
