import { DiscardPolicy, StorageType, type StreamConfig } from '@nats-io/jetstream';
import { VerdictqError } from '../../model/errors.ts';
import { type Format, needsMigration, type Opening } from '../opening.ts';
import { StoreClock } from '../store-clock.ts';
import { hasMessages, onceListening, unlessMissing } from './faults.ts';
import type { Link } from './link.ts';
import { Names } from './names.ts';

/** Entries name the index's tables and columns, so a migration of the SQLite store is a new format here too. */
export const FORMAT: Format = { version: 1, usableFrom: 1 };

/** A record or a job of the largest size must fit in one message. This is the server's default. */
const MIN_PAYLOAD = 1024 * 1024;

/** What the queues and records of a namespace share: their names, their streams' settings and the clock. */
export class Namespace {
  readonly link: Link;
  readonly names: Names;
  readonly clock = new StoreClock();
  #replicas = 1;

  private constructor(link: Link, name: string) {
    this.link = link;
    this.names = new Names(name);
  }

  static async open(link: Link, opening: Opening, replicas: number | undefined): Promise<Namespace> {
    if ((link.server?.max_payload ?? MIN_PAYLOAD) < MIN_PAYLOAD) {
      throw new VerdictqError(
        'UNSUPPORTED',
        `The NATS server's max_payload is too small for a job of the largest size. Set it to 1MB, the default, or more.`,
      );
    }
    const namespace = new Namespace(link, opening.namespace);
    await onceListening(() => namespace.#setUp(opening, replicas).then(() => namespace.readClock()));
    return namespace;
  }

  /** Leaves a stream that exists as it is, since an operator may have changed its replicas or limits. */
  async createStream(config: Pick<StreamConfig, 'name'> & Partial<StreamConfig>): Promise<void> {
    const exists = () => this.link.ask(({ streams }) => streams.info(config.name).catch(unlessMissing));
    if (await exists()) return;
    // With the default policy, a limit that an operator sets would drop the oldest jobs in silence.
    const shared = { storage: StorageType.File, discard: DiscardPolicy.New, num_replicas: this.#replicas };
    await this.link
      .ask(({ streams }) => streams.add({ ...shared, ...config }))
      .catch(async (error) => {
        // Another client may have come first.
        if (error.retryable || !(await exists())) throw error;
      });
  }

  /** The server tells the time only as the stamp of a stored message. */
  async readClock(): Promise<void> {
    const { stream, clock } = this.names;
    const { seq } = await this.link.ask(({ jetstream }) => jetstream.publish(clock));
    const ackedAt = performance.now();
    const tick = await this.link.ask(({ streams }) => streams.getMessage(stream, { last_by_subj: clock }));
    // This client's own stamp was made before its ack came. Another client's may be later.
    if (tick) this.clock.set(tick.time.getTime() + (tick.seq === seq ? performance.now() - ackedAt : 0));
  }

  async queueStreams(): Promise<string[]> {
    return this.link.ask(async ({ streams }) => {
      const found: string[] = [];
      for await (const stream of streams.names(this.names.everyQueue)) found.push(stream);
      return found;
    });
  }

  async queues(): Promise<string[]> {
    const described = async (stream: string) =>
      (await this.link.ask(({ streams }) => streams.info(stream).catch(unlessMissing)))?.config.description;
    const streams = await this.queueStreams();
    const names = await Promise.all(streams.map((stream) => this.names.queueOf(stream) ?? described(stream)));
    return names.filter((name) => name !== undefined).sort();
  }

  async #setUp(opening: Opening, replicas: number | undefined): Promise<void> {
    const { link, names } = this;
    const info = await link.ask(({ streams }) => streams.info(names.stream).catch(unlessMissing));
    this.#replicas = replicas ?? info?.config.num_replicas ?? 1;
    const stored = hasMessages(info?.state)
      ? await link.ask(({ streams }) => streams.getMessage(names.stream, { last_by_subj: names.format }))
      : undefined;
    if (!needsMigration(stored?.json<Format>() ?? { version: 0, usableFrom: 0 }, FORMAT.version, opening)) return;
    await this.createStream({
      name: names.stream,
      description: opening.namespace,
      subjects: [names.format, names.clock, names.record('>')],
      max_msgs_per_subject: 1,
    });
    await link.ask(({ jetstream }) => jetstream.publish(names.format, JSON.stringify(FORMAT)));
  }
}
