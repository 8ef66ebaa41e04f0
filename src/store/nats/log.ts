import type { StreamState } from '@nats-io/jetstream';
import { nuid } from '@nats-io/transport-node';
import { hasMessages, onceListening, unlessMissing, unlessOvertaken } from './faults.ts';
import type { QueueNames } from './names.ts';
import type { Namespace } from './namespace.ts';
import { type Part, readPart, split } from './parts.ts';

/**
 * - `change`: the rows that one batch of calls changed.
 * - `copy`: rows written again, so that older entries can go.
 * - `base`: the sequence from which the log now holds the whole queue.
 * - `add`: jobs that were added while the queue had no holder.
 * - `holder`: the term of the client that answers calls from here on. A term is one tenure of one client.
 *
 * The first three are fenced, and the last two count wherever they land.
 */
export type EntryKind = 'change' | 'copy' | 'base' | 'add' | 'holder';

/** A message, told apart from any other that a server which lost writes might store under its sequence. */
export interface Position {
  seq: number;
  id: string;
}

export interface Fence {
  /** The sequence that the entry must follow. */
  after: number;
  /** That of the last entry of this kind. A purge keeps the stream's last sequence, and shows only here. */
  lastOfKind: number | undefined;
  /** The link's count when the log was read. The server may have lost writes since, and reused their sequences. */
  reconnects: number;
}

export interface LogMessage {
  seq: number;
  kind: string;
  part: Part;
}

export type Extent = Pick<StreamState, 'first_seq' | 'last_seq' | 'bytes'>;

/** Whether a message got the sequence that it was written for. Every reader passes over one that did not. */
export function counts({ seq, part }: Pick<LogMessage, 'seq' | 'part'>): boolean {
  return part.at === 0 || part.at === seq;
}

/**
 * A queue's stream, which is the only truth about it. Every read goes to the stream's leader.
 *
 * The fence is in the entry, and not in the header that makes the server expect a sequence. A cluster of
 * nats-server 2.9.10 replicates a publish before it refuses it for that header, and a replica that
 * restarts afterwards stores messages twice, so that the replicas disagree on every later sequence.
 */
export class Log {
  readonly names: QueueNames;
  readonly namespace: Namespace;
  #creating: Promise<void> | undefined;
  /** Whether the stream has answered a write of this client's, and so has started. */
  #heard = false;
  #written = false;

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

  /** The text of the last entry of a kind, unless that does not count. */
  async latest(kind: 'holder' | 'base'): Promise<string | undefined> {
    const { stream, log } = this.names;
    this.#written ||= hasMessages(await this.extent());
    if (!this.#written) return undefined;
    const message = await this.namespace.link.ask(({ streams }) =>
      streams.getMessage(stream, { last_by_subj: `${log}.${kind}` }).catch(unlessMissing),
    );
    // The stream may have been deleted, and be about to be made again.
    this.#written = Boolean(message);
    if (!message) return undefined;
    const part = readPart(message.data);
    return counts({ seq: message.seq, part }) ? part.bytes.toString() : undefined;
  }

  /** Writes an entry straight after another. Answers `undefined` if something else came between. */
  async append(kind: EntryKind, text: string, fence: Fence): Promise<Position | undefined> {
    const id = nuid.next();
    let { after: seq, lastOfKind } = fence;
    for (const part of split(text, id, kind === 'holder' ? 0 : seq + 1)) {
      if ((await this.#publish(kind, part, { ...fence, lastOfKind })) !== ++seq) return undefined;
      lastOfKind = seq;
    }
    return { seq, id };
  }

  /** Writes an entry wherever the log ends. The text must fit in one message. */
  async appendAnywhere(kind: 'add' | 'holder', text: string): Promise<void> {
    for (const part of split(text, nuid.next())) await this.#publish(kind, part);
  }

  async dropBefore(seq: number): Promise<void> {
    await this.namespace.link.ask(({ streams }) => streams.purge(this.names.stream, { seq }));
  }

  async #publish(kind: EntryKind, part: Uint8Array, fence?: Fence): Promise<number | undefined> {
    const { name, stream, log } = this.names;
    const { link } = this.namespace;
    try {
      this.#creating ??= this.namespace.createStream({ name: stream, description: name, subjects: [`${log}.*`] });
      await this.#creating;
      const publish = () =>
        link.ask(async ({ jetstream }) => {
          if (fence && fence.reconnects !== link.reconnects) return undefined;
          const expect = { lastSubjectSequence: link.server?.cluster ? undefined : fence?.lastOfKind };
          return jetstream.publish(`${log}.${kind}`, part, { expect }).catch(unlessOvertaken);
        });
      const ack = await (this.#heard ? publish() : onceListening(publish));
      this.#heard = true;
      return ack?.seq;
    } catch (error) {
      this.#creating = undefined;
      throw error;
    }
  }
}
