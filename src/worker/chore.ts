import type { Context } from './context.ts';

const AFTER_FAILURE = 1000;

/** A piece of upkeep that runs when asked or when its own answer says, and never twice at once. */
export class Chore {
  readonly #context: Context;
  readonly #fields: { queue?: string; chore: string };
  readonly #step: () => Promise<number>;
  #running: Promise<void> | undefined;
  #asked = false;
  #cancelTimer: (() => void) | undefined;
  #stopped = false;

  /** `step` does a bounded amount of work, and answers in how many milliseconds it should run again. */
  constructor(context: Context, fields: { queue?: string; chore: string }, step: () => Promise<number>) {
    this.#context = context;
    this.#fields = fields;
    this.#step = step;
  }

  get busy(): boolean {
    return this.#running !== undefined;
  }

  /** Never rejects. */
  run(): Promise<void> {
    if (this.#stopped) return Promise.resolve();
    this.#asked = true;
    this.#cancelTimer?.();
    this.#running ??= this.#loop();
    return this.#running;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelTimer?.();
    await this.#running;
  }

  async #loop(): Promise<void> {
    let delay: number;
    do {
      this.#asked = false;
      delay = await this.#step().catch((err) => {
        if (!this.#stopped) this.#context.logger.warn({ err, ...this.#fields }, 'Upkeep failed; trying again');
        return AFTER_FAILURE;
      });
    } while (this.#asked && !this.#stopped);
    this.#running = undefined;
    if (!this.#stopped && Number.isFinite(delay))
      this.#cancelTimer = this.#context.timers.after(delay, () => void this.run());
  }
}
