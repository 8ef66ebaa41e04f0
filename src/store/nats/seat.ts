import { nuid, type Subscription } from '@nats-io/transport-node';
import { Batches, Deposed } from './batches.ts';
import type { Answer, Call, Operation } from './calls.ts';
import { Compaction } from './compaction.ts';
import { Desk } from './desk.ts';
import type { Log } from './log.ts';
import { failure, type Reply } from './remote.ts';
import { Replica } from './replica.ts';

/** What a seat needs from the client's side of its queue. */
export interface SeatHost {
  /** Whether this client has a worker on the queue. */
  readonly working: boolean;
  /** Tells every client that there is something new to look at. */
  announce(): void;
}

interface Tenure {
  term: string;
  desk: Desk;
  compaction: Compaction;
}

/**
 * This client's index of a queue, and the role of holder while it has that. The role only saves
 * clients from racing: safety comes from the fence on each entry, whoever believes that they hold it.
 */
export class Seat {
  readonly replica: Replica;
  readonly #host: SeatHost;
  readonly #batches: Batches;
  #tenure: Tenure | undefined;
  #summons: Subscription | undefined;
  #closed = false;
  #standing: Promise<void> | undefined;
  #leaving: Promise<unknown> = Promise.resolve();

  constructor(log: Log, host: SeatHost) {
    this.replica = new Replica(log);
    this.#host = host;
    this.#batches = new Batches(this.replica, (wake) => {
      this.#tenure?.compaction.consider();
      if (wake) host.announce();
    });
  }

  get holding(): boolean {
    return this.#tenure !== undefined;
  }

  /** Reads the log if the holder is further on. From then on, any client that finds the holder gone can call on this one. */
  async standBy(holderAt: number): Promise<void> {
    const { names, namespace } = this.replica.log;
    if (this.replica.position.seq !== holderAt) await this.#catchUp();
    if (this.#tenure || this.#closed || this.#summons) return;
    namespace.link.logger?.debug({ queue: names.name }, 'This client stands by to hold the queue');
    this.#summons = namespace.link.listen(names.standby, (message) => {
      this.replace(message.string()).then(
        () => message.reply && namespace.link.tell(message.reply),
        (err) => namespace.link.logger?.warn({ err, queue: names.name }, 'Could not take over the queue'),
      );
    });
  }

  /** Any client can answer a read, once it has read the log. */
  read<Name extends Operation>(call: Call<Name>): Promise<Answer<Name>> {
    return this.#batches.submit(call);
  }

  /** Rejects with `Deposed` if this client does not hold the queue. */
  async asHolder<Name extends Operation>(call: Call<Name>, term = this.#tenure?.term): Promise<Answer<Name>> {
    if (term === undefined || term !== this.#tenure?.term) throw new Deposed();
    try {
      return await this.#batches.submit(call, term);
    } catch (error) {
      if (error instanceof Deposed) this.#resign(term);
      throw error;
    }
  }

  /** Takes the role from the holder with this term, or from nobody. Does nothing if another client has been quicker. */
  replace(term: string | undefined): Promise<void> {
    this.#standing ??= this.#stand(term).finally(() => {
      this.#standing = undefined;
    });
    return this.#standing;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#summons?.unsubscribe();
    this.#resign(this.#tenure?.term);
    await this.#leaving;
    this.replica.close();
  }

  #catchUp(): Promise<void> {
    return this.replica.inTurn(() => this.replica.catchUp());
  }

  async #stand(replacing: string | undefined): Promise<void> {
    const { replica } = this;
    const { names, namespace } = replica.log;
    // The index is read first, so that the queue never waits for a holder that is still loading.
    await this.#catchUp();
    const { holder } = replica;
    if (this.#tenure || this.#closed || (holder !== undefined && holder !== replacing)) return;
    const term = nuid.next();
    const desk = new Desk(namespace.link, `${names.call}.${term}`, (call) => this.#serve(call, term));
    let elected = false;
    try {
      // Of clients that stand at the same moment, the last in the log wins.
      await replica.log.appendAnywhere('holder', term);
      await this.#catchUp();
      elected = replica.holder === term && !this.#closed;
    } finally {
      if (!elected) void desk.close();
    }
    if (!elected) return;
    this.#summons?.unsubscribe();
    this.#summons = undefined;
    this.#tenure = { term, desk, compaction: new Compaction(replica, term, () => this.#resign(term)) };
    this.#tenure.compaction.consider();
    namespace.link.logger?.debug({ queue: names.name }, 'This client now holds the queue');
    this.#host.announce();
  }

  async #serve(text: string, term: string): Promise<Reply<unknown>> {
    try {
      // A call can come as soon as the server has stored the election, which is before this client hears so.
      if (!this.#tenure) await this.#standing?.catch(() => {});
      const call: Call = JSON.parse(text);
      const result = await this.asHolder(call, term);
      return { outcome: 'answered', result, seq: this.replica.position.seq, working: this.#host.working };
    } catch (error) {
      return error instanceof Deposed ? { outcome: 'deposed' } : failure(error);
    }
  }

  #resign(term: string | undefined): void {
    if (term !== this.#tenure?.term) return;
    this.#tenure?.compaction.stop();
    this.#leaving = Promise.all([this.#leaving, this.#tenure?.desk.close()]).then(() => {});
    this.#tenure = undefined;
  }
}
