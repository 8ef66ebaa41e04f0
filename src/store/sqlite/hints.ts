import { Watchers } from '../watchers.ts';
import type { Sql } from './sql.ts';

/** A file that has not changed for a hundred polls is asked less often: waking is most of what an idle process costs. */
const POLL = { lively: 10, quiet: 50, quietAfter: 100 };
const WAKES = 'SELECT name, wakes FROM verdictq_queues WHERE namespace = ?';

/** Wakes watchers on this connection's writes at once, and on other connections' by polling `data_version`. */
export class Hints {
  readonly #sql: Sql;
  readonly #namespace: string;
  readonly #watchers = new Watchers();
  #timer: NodeJS.Timeout | undefined;
  #unchanged = 0;
  #dataVersion: number | undefined;
  #wakes = new Map<string, number>();

  constructor(sql: Sql, namespace: string) {
    this.#sql = sql;
    this.#namespace = namespace;
  }

  watch(queue: string, listener: () => void): () => void {
    const remove = this.#watchers.add(queue, listener);
    if (!this.#sql.db.memory) this.#timer ??= this.#arm();
    return () => {
      remove();
      if (this.#watchers.size === 0) this.stop();
    };
  }

  wake(queue: string): void {
    this.#watchers.wake(queue);
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #arm(): NodeJS.Timeout {
    return setTimeout(() => this.#poll(), this.#unchanged < POLL.quietAfter ? POLL.lively : POLL.quiet).unref();
  }

  #poll(): void {
    this.#timer = this.#arm();
    this.#unchanged += 1;
    const before = this.#wakes;
    try {
      const dataVersion = this.#sql.value<number>('PRAGMA data_version').get();
      if (dataVersion === this.#dataVersion) return;
      this.#wakes = new Map(this.#sql.tuple<[string, number]>(WAKES).all(this.#namespace));
      this.#dataVersion = dataVersion;
      this.#unchanged = 0;
    } catch {
      // A hint may be missed. The workers' own polls report a store that stays unreadable.
      return;
    }
    for (const [queue, wakes] of this.#wakes) if (wakes !== before.get(queue)) this.wake(queue);
  }
}
