import { isRetryable } from '../../model/errors.ts';
import { type Answer, type Call, isWrite, type Operation, perform } from './calls.ts';
import type { Replica } from './replica.ts';

/** Bounds one transaction, and how long it keeps the event loop. */
const MAX_CALLS = 32;

/** The call was not applied, because another client holds the queue now. */
export class Deposed extends Error {}

interface Task {
  call: Call;
  term: string | undefined;
  /** Does the work, and answers with how to tell the caller once that is stored. */
  run(now: number): { wake: boolean; deliver(): void };
  reject(error: unknown): void;
}

/**
 * Answers calls from a replica. Those that wait together share one transaction and one entry, and no
 * caller hears an answer until the server has stored that entry at the very end of the log.
 */
export class Batches {
  readonly #replica: Replica;
  readonly #stored: (wake: boolean) => void;
  #waiting: Task[] = [];
  #scheduled = false;
  #now = 0;

  /** `stored` is called after each entry, with whether it gives workers something new to look at. */
  constructor(replica: Replica, stored: (wake: boolean) => void) {
    this.#replica = replica;
    this.#stored = stored;
  }

  /** `term` is this client's, if it believes that it holds the queue. Without one, only a read will do. */
  submit<Name extends Operation>(call: Call<Name>, term?: string): Promise<Answer<Name>> {
    return new Promise((resolve, reject) => {
      const run = (now: number) => {
        const { result, wake } = perform(this.#replica.index, call, now);
        return { wake, deliver: () => resolve(result) };
      };
      this.#waiting.push({ call, term, run, reject });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    let tasks: Task[] = [];
    void this.#replica
      .inTurn(() => {
        tasks = this.#waiting.splice(0, MAX_CALLS);
        return this.#answer(tasks).catch((error) => this.#answerApart(tasks, error));
      })
      .catch((error) => {
        // Those behind would each wait as long again for a server that is away.
        if (isRetryable(error)) tasks.push(...this.#waiting.splice(0));
        for (const { reject } of tasks) reject(error);
      })
      .then(() => {
        this.#scheduled = false;
        this.#schedule();
      });
  }

  /** After a batch was refused, so that one bad call, or a write to a full stream, fails no other. */
  async #answerApart(tasks: Task[], error: unknown): Promise<void> {
    if (tasks.length === 1 || isRetryable(error)) throw error;
    for (const task of tasks) await this.#replica.inPlainWords(this.#answer([task])).catch(task.reject);
  }

  async #answer(given: Task[]): Promise<void> {
    const replica = this.#replica;
    let tasks = given;
    // A write is checked by its own fence. An answer that writes nothing needs the end of the log read first.
    for (let current = false; tasks.length > 0; current = true) {
      if (current || replica.behind || !tasks.some(({ call }) => isWrite(call))) {
        await replica.catchUp();
        current = true;
      }
      tasks = tasks.filter(({ term, reject }) => {
        if (term === undefined || term === replica.holder) return true;
        reject(new Deposed());
        return false;
      });
      if (await this.#attempt(tasks, current)) return;
    }
  }

  /** False, with nothing changed, if the index may be out of date. */
  async #attempt(tasks: Task[], current: boolean): Promise<boolean> {
    const { index, log } = this.#replica;
    this.#now = Math.max(this.#now, log.namespace.clock.now(), ...tasks.map(({ call }) => call.now));
    if (tasks.some(({ call }) => isWrite(call))) index.recorder.record(true);
    index.begin();
    try {
      const outcomes = tasks.map((task) => task.run(this.#now));
      const entry = index.recorder.take();
      if (entry === undefined && !current) return false;
      if (entry !== undefined) {
        if (!(await this.#replica.append('change', entry, () => index.commit()))) return false;
        this.#stored(outcomes.some(({ wake }) => wake));
      }
      for (const { deliver } of outcomes) deliver();
      return true;
    } finally {
      index.rollBack();
    }
  }
}
