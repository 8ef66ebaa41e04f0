import type { Timers } from '../worker/timers.ts';

/** Time that stands still until it is moved. */
export class VirtualTimers implements Timers {
  #now: number;
  readonly #pending = new Set<{ at: number; action: () => void }>();

  constructor(now: number) {
    this.#now = now;
  }

  elapsed(): number {
    return this.#now;
  }

  after(delay: number, action: () => void): () => void {
    const timer = { at: this.#now + Math.max(0, Math.ceil(delay)), action };
    this.#pending.add(timer);
    return () => void this.#pending.delete(timer);
  }

  /** Moves to the next timers and fires them, or to `end` if none comes by then. Answers whether any fired. */
  step(end: number): boolean {
    this.#now = [...this.#pending].reduce((soonest, { at }) => Math.min(soonest, at), end);
    const due = [...this.#pending].filter(({ at }) => at <= this.#now);
    for (const timer of due) if (this.#pending.delete(timer)) timer.action();
    return due.length > 0;
  }
}
