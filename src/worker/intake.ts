import type { Handler } from './handler.ts';
import type { Run } from './run.ts';

/** How claimed runs reach the user's code, and how many more there is room for. */
export interface Intake {
  readonly capacity: number;
  readonly room: number;
  accept(runs: Run[]): void;
  /** The run has ended. */
  leave(run: Run): void;
  /** The worker is stopping, so runs that have not started are handed back. */
  close(): void;
}

/** One handler call for each run, started at once. */
export class SingleIntake implements Intake {
  readonly capacity: number;
  room: number;
  readonly #handler: Handler;
  #closed = false;

  constructor(handler: Handler, concurrency: number) {
    this.#handler = handler;
    this.capacity = concurrency;
    this.room = concurrency;
  }

  accept(runs: Run[]): void {
    this.room -= runs.length;
    for (const run of runs) {
      if (this.#closed) run.handBack();
      else run.start(this.#handler);
    }
  }

  leave(): void {
    this.room += 1;
  }

  close(): void {
    this.#closed = true;
  }
}
