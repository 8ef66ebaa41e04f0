/**
 * A client runs one job at a time that may have killed a process before. If it dies again, no
 * other suspect shares the blame.
 */
export class SoloPermit {
  #taken = false;
  readonly #waiting = new Set<() => void>();

  get free(): boolean {
    return !this.#taken;
  }

  /** If it is taken, `wake` is called when it comes back. */
  take(wake: () => void): boolean {
    if (this.#taken) this.#waiting.add(wake);
    const got = !this.#taken;
    this.#taken = true;
    return got;
  }

  giveBack(): void {
    this.#taken = false;
    for (const wake of this.#waiting) wake();
    this.#waiting.clear();
  }
}
