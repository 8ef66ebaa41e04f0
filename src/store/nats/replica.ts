import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { closedError } from '../../model/errors.ts';
import { unavailable } from './faults.ts';
import { counts, type EntryKind, type Log, type LogMessage, type Position } from './log.ts';
import { Joiner } from './parts.ts';
import { QueueIndex } from './queue-index.ts';

/**
 * Messages are read this many bytes at a time, and never so many that the server would take the client for slow.
 * A wider window is no faster, and its buffers raise the peak memory of a worker that reads a long log.
 */
const WINDOW_BYTES = 256 * 1024;
const MAX_WINDOW = 40;
/** How long a stream's new leader gets to apply what its predecessor acknowledged. */
const LEADER_LAG = 1000;

/** An index and its place in the log. What it has committed is always exactly what the log says up to there. */
export class Replica {
  readonly log: Log;
  /** The term of the latest holder as of `position`. */
  holder: string | undefined;
  position: Position = { seq: 0, id: '' };
  /** The sequence from which the log holds the whole queue. */
  base = 1;
  /** The sequence of the latest `add` entry. */
  addedAt = 0;
  /** Whether the whole log has been read once. */
  warm = false;
  #index: QueueIndex | undefined;
  /** Up to here the log may hold copies of rows that the index lacks. */
  #wholeAt = 0;
  #joiner = new Joiner();
  #changedAt = 0;
  #reconnects = 0;
  #behind = true;
  #closed = false;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(log: Log) {
    this.log = log;
  }

  get index(): QueueIndex {
    if (this.#closed) throw closedError();
    this.#index ??= new QueueIndex();
    return this.#index;
  }

  /** Whether the log must be read before it is written to. */
  get behind(): boolean {
    return this.#behind || this.#reconnected || this.#lastChange === undefined;
  }

  get #reconnected(): boolean {
    return this.#reconnects !== this.log.namespace.link.reconnects;
  }

  /** The sequence of the latest change, unless compaction may have dropped it. */
  get #lastChange(): number | undefined {
    return this.#changedAt >= this.base ? this.#changedAt : undefined;
  }

  /** Everything that touches the index takes a turn, since a transaction stays open while its entry travels. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.inPlainWords(this.#turn.then(work));
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Explains the index's own errors. */
  inPlainWords<Result>(work: Promise<Result>): Promise<Result> {
    return work.catch((error) => {
      if (this.#closed) throw closedError();
      if (!(error instanceof Sqlite.SqliteError)) throw error;
      const fix = 'Check the free space in the temporary folder, or name another in SQLITE_TMPDIR';
      throw unavailable(`the local index of '${this.log.names.name}' failed (${error.message}). ${fix}`, false, error);
    });
  }

  /** Writes an entry at the position, then commits the open transaction if asked. False if the log had moved on. */
  async append(kind: EntryKind, text: string, commit?: () => void): Promise<boolean> {
    // If no answer comes, the entry may be there all the same, and is then read back like anyone else's.
    this.#behind = true;
    const position = await this.log.append(kind, text, {
      after: this.position.seq,
      lastOfKind: kind === 'change' ? this.#lastChange : undefined,
      reconnects: this.#reconnects,
    });
    if (!position) return false;
    commit?.();
    if (kind === 'base') this.base = Number(text);
    if (kind === 'change') this.#changedAt = position.seq;
    this.position = position;
    this.#behind = false;
    return true;
  }

  /** Reads every entry that was stored before this call. */
  async catchUp(): Promise<void> {
    this.#behind = true;
    if (this.position.id === '' || !(await this.#readOn())) await this.#load();
    this.#behind = false;
    this.warm = true;
  }

  close(): void {
    this.#closed = true;
    this.#index?.close();
  }

  /** False if the log is no longer the one that was read: it was trimmed past the position, purged, or lost its end. */
  async #readOn(): Promise<boolean> {
    const { seq, id } = this.position;
    let extent = await this.log.extent();
    if (extent && extent.last_seq < seq) {
      await sleep(LEADER_LAG);
      extent = await this.log.extent();
    }
    if (!extent || extent.last_seq < seq) return false;
    if (this.#reconnected || extent.last_seq > seq) {
      if (extent.first_seq <= seq && (await this.log.read(seq))?.part.id !== id) return false;
      this.#reconnects = this.log.namespace.link.reconnects;
    }
    return (await this.#readTo(extent.last_seq)) && extent.first_seq <= this.base;
  }

  async #load(): Promise<void> {
    for (let failedFrom: number | undefined; ; ) {
      // The extent comes first: a stream that has been trimmed by then has an entry to say where its base is.
      const first = (await this.log.extent())?.first_seq || 1;
      const base = await this.log.latest('base');
      const last = (await this.log.extent())?.last_seq ?? 0;
      // An index of a queue with no entries is still empty, and is kept.
      if (this.position.id !== '') this.#discard();
      this.#reconnects = this.log.namespace.link.reconnects;
      const from = base === undefined ? first : Number(base);
      this.base = from;
      this.position = { seq: from - 1, id: '' };
      this.#wholeAt = last;
      if (await this.#readTo(last)) return;
      // The log may have been trimmed meanwhile, and then it has a new base.
      if (from !== failedFrom) {
        failedFrom = from;
        continue;
      }
      const seq = this.position.seq + 1;
      this.#discard();
      throw unavailable(
        `message ${seq} is missing from the stream ${this.log.names.stream}. Remove any limit that discards its messages, and restore it from a backup, or purge it to start the queue empty`,
        false,
      );
    }
  }

  async #readTo(last: number): Promise<boolean> {
    for (let window = 4; this.position.seq < last; ) {
      const from = this.position.seq + 1;
      const length = Math.min(window, last - from + 1);
      const messages = await Promise.all(Array.from({ length }, (_, at) => this.log.read(from + at)));
      if (this.#reconnected) throw unavailable('the connection was lost while a stream was being read');
      let bytes = 0;
      for (const message of messages) {
        if (!message) return false;
        this.#take(message);
        bytes += message.part.bytes.length;
      }
      window = Math.min(MAX_WINDOW, Math.ceil((WINDOW_BYTES * length) / bytes));
    }
    return true;
  }

  #take({ seq, kind, part }: LogMessage): void {
    const text = counts({ seq, part }) ? this.#joiner.take(part) : undefined;
    if (text !== undefined) {
      if (kind === 'holder') this.holder = text;
      else if (kind === 'base') this.base = Math.max(this.base, Number(text));
      else if (kind !== 'copy' || seq <= this.#wholeAt) this.#replay(kind, text);
      if (kind === 'add') this.addedAt = seq;
    }
    if (kind === 'change') this.#changedAt = seq;
    this.position = { seq, id: part.id };
  }

  #replay(kind: string, text: string): void {
    const { index } = this;
    index.recorder.record(false);
    index.begin();
    try {
      if (kind === 'add') index.replayAdd(text);
      else index.replayRows(text);
      index.commit();
    } catch (error) {
      // The entry's earlier parts are spent, so reading cannot go on from here.
      this.#discard();
      throw error;
    }
  }

  #discard(): void {
    this.#index?.close();
    this.#index = undefined;
    this.#joiner = new Joiner();
    this.position = { seq: 0, id: '' };
    this.holder = undefined;
    this.addedAt = 0;
    this.#changedAt = 0;
    this.warm = false;
  }
}
