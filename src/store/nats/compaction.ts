import { setTimeout as sleep } from 'node:timers/promises';
import type { EntryKind } from './log.ts';
import type { Replica } from './replica.ts';

/** How often the log is measured, and how long standbys get to read entries before those are dropped. */
const PAUSE = 2500;
/** A log may be this many times the size of its index. Each row is then copied a bounded number of times. */
const SLACK = 2;

/**
 * Frees the space of removed jobs and old states. The holder writes every live row again, a few at a
 * time between its other entries, and then names where it began as the log's base. A pass that is
 * cut short changes nothing.
 */
export class Compaction {
  readonly #replica: Replica;
  readonly #term: string;
  readonly #resign: () => void;
  readonly #stopped = new AbortController();
  #wanted = false;
  #running = false;
  /** Whether there are changes that no pass has covered. Without any, another pass would free nothing. */
  #changed = false;

  constructor(replica: Replica, term: string, resign: () => void) {
    this.#resign = resign;
    this.#replica = replica;
    this.#term = term;
  }

  /** Call after the log has grown. */
  consider(): void {
    this.#changed = true;
    this.#wanted = true;
    if (!this.#running) void this.#run();
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(): Promise<void> {
    const { log } = this.#replica;
    this.#running = true;
    while (this.#wanted && !this.#stopped.signal.aborted) {
      try {
        await this.#rest(PAUSE);
        this.#wanted = false;
        await this.#step();
      } catch (err) {
        if (this.#stopped.signal.aborted) break;
        log.namespace.link.logger?.warn({ err, queue: log.names.name }, 'Could not compact the stream; trying again');
        this.#wanted = true;
      }
    }
    this.#running = false;
  }

  async #step(): Promise<void> {
    // What is dropped cannot be brought back, so the base must be the one that the server has.
    await this.#replica.inTurn(() => this.#replica.catchUp());
    const { log, holder, base } = this.#replica;
    const extent = await log.extent();
    if (!extent || holder !== this.#term) return;
    if (extent.first_seq < base) {
      await log.dropBefore(base);
      this.#wanted = true;
    } else if (this.#changed && extent.bytes > SLACK * this.#replica.index.bytes) {
      this.#changed = false;
      this.#wanted = true;
      let passed = false;
      try {
        passed = await this.#pass();
      } finally {
        this.#changed ||= !passed;
      }
    }
  }

  async #pass(): Promise<boolean> {
    const replica = this.#replica;
    // The entry that names the holder would be dropped with the rest, so the pass begins with a new one.
    const start = await this.#append('holder', () => this.#term);
    if (start === undefined) return false;
    const copies = replica.index.copies();
    for (let done = false; !done; ) {
      const startedAt = performance.now();
      const written = await this.#append(
        'copy',
        () => {
          const next = copies.next();
          done = next.done === true;
          return next.value;
        },
        start,
      );
      if (written === undefined && !done) return false;
      // A pass takes a third of the time at most, and leaves the rest to the jobs.
      await this.#rest(2 * (performance.now() - startedAt));
    }
    return (await this.#append('base', () => String(start), start)) !== undefined;
  }

  /**
   * Answers with the entry's sequence, or `undefined` if the pass must be given up. That includes an
   * `add` entry since its start, which only a whole index can replay.
   */
  #append(kind: EntryKind, text: () => string | undefined, start?: number): Promise<number | undefined> {
    const replica = this.#replica;
    return replica.inTurn(async () => {
      if (replica.behind || kind !== 'copy') await replica.catchUp();
      if (replica.holder !== this.#term || (start !== undefined && replica.addedAt > start)) return undefined;
      const entry = text();
      if (entry === undefined) return undefined;
      if (await replica.append(kind, entry)) return replica.position.seq;
      // It may have landed after a successor's, and a term that has ended must not take calls again.
      if (kind === 'holder') this.#resign();
      return undefined;
    });
  }

  #rest(length: number): Promise<void> {
    return sleep(length, undefined, { signal: this.#stopped.signal, ref: false });
  }
}
