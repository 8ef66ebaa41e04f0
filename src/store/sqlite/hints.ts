import { Watchers } from '../watchers.ts';
import type { Sql } from './sql.ts';

const POLL = 10;
const WAKES = 'SELECT name, wakes FROM verdictq_queues WHERE namespace = ?';

/** Wakes watchers on this connection's writes at once, and on other connections' by polling `data_version`. */
export class Hints {
  readonly #sql: Sql;
  readonly #namespace: string;
  readonly #watchers = new Watchers();
  #timer: NodeJS.Timeout | undefined;
  #dataVersion: number | undefined;
  #wakes = new Map<string, number>();

  constructor(sql: Sql, namespace: string) {
    this.#sql = sql;
    this.#namespace = namespace;
  }

  watch(queue: string, listener: () => void): () => void {
    const remove = this.#watchers.add(queue, listener);
    if (!this.#sql.db.memory) this.#timer ??= setInterval(() => this.#poll(), POLL).unref();
    return () => {
      remove();
      if (this.#watchers.size === 0) this.stop();
    };
  }

  wake(queue: string): void {
    this.#watchers.wake(queue);
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #poll(): void {
    const before = this.#wakes;
    try {
      const dataVersion = this.#sql.value<number>('PRAGMA data_version').get();
      if (dataVersion === this.#dataVersion) return;
      this.#wakes = new Map(this.#sql.tuple<[string, number]>(WAKES).all(this.#namespace));
      this.#dataVersion = dataVersion;
    } catch {
      // A hint may be missed. The workers' own polls report a store that stays unreadable.
      return;
    }
    for (const [queue, wakes] of this.#wakes) if (wakes !== before.get(queue)) this.wake(queue);
  }
}
