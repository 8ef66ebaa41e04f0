/** How long the best reading is preferred to later ones, which bounds the drift between the two clocks. */
const TRUST = 10_000;

/** The store's time between readings, carried forward by the monotonic clock and never by the wall clock. */
export class StoreClock {
  #offset = Number.NEGATIVE_INFINITY;
  #takenAt = 0;

  /** Every reading is late by its reply's travel, so the one that runs furthest ahead is the best. */
  set(storeTime: number): void {
    const at = performance.now();
    if (storeTime - at < this.#offset && at - this.#takenAt < TRUST) return;
    this.#offset = storeTime - at;
    this.#takenAt = at;
  }

  now(): number {
    return Math.floor(this.#offset + performance.now());
  }
}
