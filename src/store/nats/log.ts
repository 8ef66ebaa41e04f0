import type { StreamState } from '@nats-io/jetstream';
import { unlessMissing, unlessOvertaken } from './faults.ts';
import type { QueueNames } from './names.ts';
import type { Namespace } from './namespace.ts';
import { type Part, readPart, split } from './parts.ts';

/**
 * - `change`: the rows that one batch of calls changed.
 * - `add`: jobs that were added while the queue had no holder.
 * - `copy`: rows written again, so that older entries can go.
 * - `holder`: who may write changes from here on.
 */
export type EntryKind = 'change' | 'add' | 'copy' | 'holder';

export interface Holder {
  /** Names one tenure of one client, and is where calls are sent. */
  term: string;
  /** The sequence from which the log holds the whole queue. */
  base: number;
}

export interface HolderEntry extends Holder {
  seq: number;
}

/** A message, told apart from any other that a server which lost writes might store under its sequence. */
export interface Position {
  seq: number;
  id: string;
}

export interface Fence {
  /** The sequence that must be the stream's last. */
  lastSequence: number;
  /** That of the last entry of this kind. A purge keeps the stream's last sequence, and shows only here. */
  lastSubjectSequence: number | undefined;
  /** The link's count when the log was read. The server may have lost writes since, and reused their sequences. */
  reconnects: number;
}

export interface LogMessage {
  seq: number;
  kind: string;
  part: Part;
}

export type Extent = Pick<StreamState, 'first_seq' | 'last_seq' | 'bytes'>;

/** A queue's stream, which is the only truth about it. Every read goes to the stream's leader. */
export class Log {
  readonly names: QueueNames;
  readonly namespace: Namespace;
  #creating: Promise<void> | undefined;

  constructor(namespace: Namespace, queue: string) {
    this.namespace = namespace;
    this.names = namespace.names.queue(queue);
  }

  /** `undefined` if the queue has no stream yet. */
  async extent(): Promise<Extent | undefined> {
    const info = await this.namespace.link.ask(({ streams }) => streams.info(this.names.stream).catch(unlessMissing));
    return info?.state;
  }

  async read(seq: number): Promise<LogMessage | undefined> {
    const { stream, log } = this.names;
    const message = await this.namespace.link.ask(({ streams }) =>
      streams.getMessage(stream, { seq }).catch(unlessMissing),
    );
    return message ? { seq, kind: message.subject.slice(log.length + 1), part: readPart(message.data) } : undefined;
  }

  async holder(): Promise<HolderEntry | undefined> {
    const { stream, log } = this.names;
    const message = await this.namespace.link.ask(({ streams }) =>
      streams.getMessage(stream, { last_by_subj: `${log}.holder` }).catch(unlessMissing),
    );
    return message ? readHolder(readPart(message.data).bytes.toString(), message.seq) : undefined;
  }

  /** Writes an entry behind a fence. Answers `undefined`, and the entry does not count, if that does not hold. */
  async append(kind: EntryKind, text: string, { reconnects, ...first }: Fence): Promise<Position | undefined> {
    let expect = first;
    let position: Position | undefined;
    for (const part of split(text)) {
      const seq = await this.#publish(kind, part, expect, reconnects);
      if (seq === undefined) return undefined;
      position = { seq, id: readPart(part).id };
      expect = { lastSequence: seq, lastSubjectSequence: seq };
    }
    return position;
  }

  /** Needs no fence, since it holds only what cannot conflict. The text must fit in one message. */
  async appendAdd(text: string): Promise<void> {
    for (const part of split(text)) await this.#publish('add', part, {});
  }

  /** Of the clients that would replace the same entry, one succeeds. */
  async elect(holder: Holder, replacing: HolderEntry | undefined): Promise<boolean> {
    const [part] = split(JSON.stringify(holder));
    return (await this.#publish('holder', part, { lastSubjectSequence: replacing?.seq ?? 0 })) !== undefined;
  }

  async dropBefore(seq: number): Promise<void> {
    await this.namespace.link.ask(({ streams }) => streams.purge(this.names.stream, { seq }));
  }

  async #publish(
    kind: EntryKind,
    part: Uint8Array | undefined,
    expect: Partial<Fence>,
    reconnects?: number,
  ): Promise<number | undefined> {
    const { name, stream, log } = this.names;
    const { link } = this.namespace;
    try {
      this.#creating ??= this.namespace.createStream({ name: stream, description: name, subjects: [`${log}.*`] });
      await this.#creating;
      const ack = await link.ask(async ({ jetstream }) => {
        if (reconnects !== undefined && reconnects !== link.reconnects) return undefined;
        return jetstream.publish(`${log}.${kind}`, part, { expect }).catch(unlessOvertaken);
      });
      return ack?.seq;
    } catch (error) {
      this.#creating = undefined;
      throw error;
    }
  }
}

export function readHolder(text: string, seq: number): HolderEntry {
  const { term, base }: Holder = JSON.parse(text);
  return { term, base, seq };
}
