import type { Log } from './log.ts';
import { answers } from './remote.ts';

/** While calls go on without a holder, one is looked for this often. */
const LOOK_EVERY = 200;
/** How long it is believed that a queue has no holder, or that its holder is gone, with no new evidence. */
const BELIEF = 3000;

/** What one client knows of who holds a queue. It may be out of date, which costs time and nothing else. */
export class Whereabouts {
  readonly #log: Log;
  #term: string | undefined;
  /** The latest holder that the log names, if it does not answer. */
  #gone: string | undefined;
  #vacantAt = Number.NEGATIVE_INFINITY;
  #looking: Promise<void> | undefined;

  constructor(log: Log) {
    this.#log = log;
  }

  get gone(): string | undefined {
    return this.#gone;
  }

  /** The term of a holder that is worth asking. With `patient` false, a recent vacancy is taken on trust. */
  async find(patient: boolean): Promise<string | undefined> {
    if (this.#term !== undefined) return this.#term;
    const age = performance.now() - this.#vacantAt;
    if (age > BELIEF) this.#gone = undefined;
    else if (!patient) {
      if (age > LOOK_EVERY) this.#looking ??= this.#lookAgain();
      return undefined;
    }
    const term = await this.#log.latest('holder');
    if (term === undefined) this.#vacantAt = performance.now();
    else if (term !== this.#gone) this.#term = term;
    return this.#term;
  }

  /** The holder with this term does not answer. */
  lose(term: string): void {
    if (this.#term !== undefined && this.#term !== term) return;
    this.#term = undefined;
    this.#gone = term;
    this.#vacantAt = performance.now();
  }

  /** The role has moved, or is about to. */
  forget(): void {
    this.#term = undefined;
    this.#vacantAt = Number.NEGATIVE_INFINITY;
  }

  async #lookAgain(): Promise<void> {
    const { names, namespace } = this.#log;
    try {
      const term = await this.#log.latest('holder');
      if (term !== undefined && (await answers(namespace.link, `${names.call}.${term}.ping`))) this.#term = term;
      else {
        this.#gone = term;
        this.#vacantAt = performance.now();
      }
    } catch {
      // The call that went ahead meets the same fault, and reports it.
    } finally {
      this.#looking = undefined;
    }
  }
}
