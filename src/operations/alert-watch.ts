import { newId } from '../model/id.ts';
import { Records } from '../store/records.ts';
import { Chore } from '../worker/chore.ts';
import { atMost, realTimers } from '../worker/timers.ts';
import { health, type Sources } from './health.ts';
import type { Alert } from './report.ts';

export interface AlertEvent extends Alert {
  state: 'firing' | 'cleared';
}

/** If it throws, or takes over ten seconds, it gets the same event again. */
export type AlertListener = (event: AlertEvent) => unknown;

const LISTENER_PATIENCE = 10_000;

/**
 * Tells listeners when alerts fire and clear. Of the processes that listen, one holds the watch at a
 * time. What it has told is kept in records, so its successor goes on where it stopped.
 */
export class AlertWatch {
  readonly #sources: Sources;
  readonly #listeners = new Set<AlertListener>();
  readonly #watch: Records<{ holder: string; until: number }>;
  readonly #told: Records<Alert>;
  readonly #id: string;
  #chore: Chore | undefined;

  constructor(sources: Sources) {
    const { context } = sources;
    this.#sources = sources;
    this.#watch = new Records(context, 'watch');
    this.#told = new Records(context, 'told');
    this.#id = newId(context.store.now());
    context.beforeClose.add(() => this.#stop());
  }

  listen(listener: AlertListener): () => void {
    this.#listeners.add(listener);
    if (!this.#chore) {
      this.#chore = new Chore({ ...this.#sources.context, timers: realTimers }, { chore: 'alerts' }, () =>
        this.#look(),
      );
      void this.#chore.run();
    }
    return () => {
      if (this.#listeners.delete(listener) && this.#listeners.size === 0) void this.#stop();
    };
  }

  async #look(): Promise<number> {
    const { every } = this.#sources.thresholds;
    if (!(await this.#hold(0))) return every;
    const firing = new Map((await health(this.#sources)).alerts.map((alert) => [alert.id, alert]));
    const events: AlertEvent[] = [];
    for await (const { value } of this.#told.scan([]))
      if (!firing.delete(value.id)) events.push({ ...value, state: 'cleared' });
    for (const alert of firing.values()) events.push({ ...alert, state: 'firing' });
    for (const { state, ...alert } of events) {
      if (this.#listeners.size === 0 || !(await this.#hold(LISTENER_PATIENCE))) break;
      if (await this.#tell({ ...alert, state })) await this.#told.put([alert.id], state === 'firing' ? alert : null);
    }
    return every;
  }

  /** Takes or keeps the watch for three looks and `extra` more. */
  async #hold(extra: number): Promise<boolean> {
    const now = this.#sources.context.store.now();
    const until = now + 3 * this.#sources.thresholds.every + extra;
    const watch = await this.#watch.update(['alerts'], (held) =>
      held && held.holder !== this.#id && held.until > now ? undefined : { holder: this.#id, until },
    );
    return watch?.holder === this.#id;
  }

  async #tell(event: AlertEvent): Promise<boolean> {
    let heard = false;
    const telling = Promise.all([...this.#listeners].map(async (listener) => listener(event))).then(
      () => {
        heard = true;
      },
      (err) =>
        this.#sources.context.logger.error({ err, alert: event.id }, 'An alert listener threw; it will be told again'),
    );
    await atMost(LISTENER_PATIENCE, telling);
    return heard;
  }

  async #stop(): Promise<void> {
    const chore = this.#chore;
    this.#chore = undefined;
    this.#listeners.clear();
    if (!chore) return;
    await chore.stop();
    // If this fails, the watch passes on when its time runs out.
    await this.#watch
      .update(['alerts'], (held) => (held?.holder === this.#id && !this.#chore ? null : undefined))
      .catch(() => {});
  }
}
