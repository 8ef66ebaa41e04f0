import type { StoredMsg } from '@nats-io/jetstream';
import type { RecordWrite, StoredRecord } from '../contract.ts';
import { unlessOvertaken } from './faults.ts';
import type { Namespace } from './namespace.ts';

/** Requests in flight at once. Replies of the largest size must stay under the server's 64 MB for one client. */
const AT_ONCE = 50;

/**
 * A deletion is first an empty message, which can be fenced and is as durable as any other write.
 * That is removed after this long, by its writer or else by a scan.
 */
const TOMBSTONE_LIFE = 5000;

/** One subject for each record, whose version is the sequence of its latest message. */
export class RecordStream {
  readonly #namespace: Namespace;
  /** When each tombstone that this client knows of was written, by sequence. */
  readonly #tombstones = new Map<number, number>();

  constructor(namespace: Namespace) {
    this.#namespace = namespace;
  }

  get(keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
    return inTurns(keys, async (key) => {
      const message = await this.#latest(key);
      const value = message?.string();
      if (message && !value) this.#tombstones.set(message.seq, message.time.getTime());
      return message && value ? { key, value, version: message.seq } : undefined;
    });
  }

  put(writes: readonly RecordWrite[]): Promise<boolean[]> {
    return inTurns(writes, async ({ key, value, version }) => {
      if (version !== 0) return this.#publish(key, value, version);
      // It looks first because a 2.9 cluster must be spared refusals, as `Log` explains. Its leader
      // checks any other version before it replicates, but not that a subject is empty.
      for (;;) {
        const latest = await this.#latest(key);
        if (latest && latest.data.length > 0) return false;
        if (await this.#publish(key, value, latest?.seq ?? 0)) return true;
      }
    });
  }

  async *scan(
    prefix: string,
    { after, reverse }: { after?: string; reverse?: boolean },
  ): AsyncIterable<StoredRecord[]> {
    const { link, names } = this.#namespace;
    const { state } = await link.ask(({ streams }) =>
      streams.info(names.stream, { subjects_filter: names.record(`${prefix}>`) }),
    );
    const root = names.record('').length;
    const keys = Object.keys(state.subjects ?? {})
      .map((subject) => subject.slice(root))
      .filter((key) => after === undefined || (reverse ? key < after : key > after))
      .sort();
    if (reverse) keys.reverse();
    for (let from = 0; from < keys.length; from += AT_ONCE) {
      const page = (await this.get(keys.slice(from, from + AT_ONCE))).filter((record) => record !== undefined);
      if (page.length > 0) yield page;
    }
  }

  async removeTombstones(): Promise<void> {
    const { link, names, clock } = this.#namespace;
    for (const [seq, writtenAt] of this.#tombstones) {
      if (writtenAt > clock.now() - TOMBSTONE_LIFE) continue;
      this.#tombstones.delete(seq);
      await link.ask(async ({ streams }) => {
        const message = await streams.getMessage(names.stream, { seq });
        // A server that lost its last writes gives their sequences out again.
        if (message?.data.length === 0) await streams.deleteMessage(names.stream, seq, false);
      });
    }
  }

  #latest(key: string): Promise<StoredMsg | null> {
    const { link, names } = this.#namespace;
    return link.ask(({ streams }) => streams.getMessage(names.stream, { last_by_subj: names.record(key) }));
  }

  async #publish(key: string, value: string | null, over: number | undefined): Promise<boolean> {
    const { link, names, clock } = this.#namespace;
    const ack = await link.ask(({ jetstream }) =>
      jetstream
        .publish(names.record(key), value ?? '', { expect: { lastSubjectSequence: over } })
        .catch(unlessOvertaken),
    );
    if (ack && value === null) this.#tombstones.set(ack.seq, clock.now());
    return ack !== undefined;
  }
}

async function inTurns<Item, Result>(items: readonly Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let from = 0; from < items.length; from += AT_ONCE) {
    results.push(...(await Promise.all(items.slice(from, from + AT_ONCE).map(work))));
  }
  return results;
}
