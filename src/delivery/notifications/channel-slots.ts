import { Snooze } from '../../model/verdict.ts';

/** How long a run keeps the worker's slot while it waits for one of the channel's. */
const PATIENCE = 250;
const HOLD = 1000;

/**
 * One channel's share of a worker. A lane's limit cannot keep it, since every tenant has a lane for the channel.
 * A quick channel's runs wait a moment for their turn. A slow one's step back, and leave their slots to the others.
 */
export class ChannelSlots {
  readonly #waiting = new Set<() => void>();
  #free: number;
  #congestedUntil = 0;

  constructor(share: number) {
    this.#free = share;
  }

  /** The slot is given back when `work` ends or `signal` aborts, so a send that never settles does not keep it. */
  async within<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    if (this.#free > 0) this.#free -= 1;
    else await this.#turn();
    let held = true;
    const giveBack = () => {
      if (held) this.#passOn();
      held = false;
    };
    signal.addEventListener('abort', giveBack);
    return work().finally(giveBack);
  }

  #turn(): Promise<void> {
    return new Promise((resolve, reject) => {
      const stepBack = () =>
        reject(new Snooze(HOLD, { reason: 'The channel is using its whole share of this worker', holdLane: true }));
      if (performance.now() < this.#congestedUntil) return stepBack();
      const admit = () => {
        clearTimeout(timer);
        resolve();
      };
      const timer = setTimeout(() => {
        this.#waiting.delete(admit);
        this.#congestedUntil = performance.now() + HOLD;
        stepBack();
      }, PATIENCE);
      this.#waiting.add(admit);
    });
  }

  #passOn(): void {
    const [admit] = this.#waiting;
    if (admit && this.#waiting.delete(admit)) admit();
    else this.#free += 1;
  }
}
