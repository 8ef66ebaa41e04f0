import { hostname } from 'node:os';
import { newId } from '../model/id.ts';
import { Records } from '../store/records.ts';
import type { Context } from './context.ts';

/** A worker that has been heard from lately. */
export interface LiveWorker {
  id: string;
  queue: string;
  concurrency: number;
  running: number;
  tags: string[];
  startedAt: number;
  seenAt: number;
}

const BEAT = 5000;
/** A worker that misses three beats is taken for dead. */
const LIVE_FOR = 3.5 * BEAT;
const FORGET_AFTER = 10 * 60_000;

/** One record for each client that has workers, so that the fleet can see who is alive. */
export class Presence {
  readonly #context: Pick<Context, 'store' | 'workers' | 'logger'>;
  readonly #records: Records<LiveWorker[]>;
  readonly #id: string;
  #timer: NodeJS.Timeout | undefined;
  #beating: Promise<void> = Promise.resolve();
  #queued = false;
  #serial = 0;

  constructor(context: Pick<Context, 'store' | 'patiently' | 'workers' | 'logger'>) {
    this.#context = context;
    this.#records = new Records(context, 'workers');
    this.#id = newId(context.store.now());
  }

  /** Says where a run happened, and differs for every worker. */
  nameWorker(): string {
    return `${hostname()}:${process.pid}:${this.#id.slice(-4)}${++this.#serial}`;
  }

  /** Call after a worker starts or stops. Never rejects. */
  announce(): Promise<void> {
    if (this.#queued) return this.#beating;
    this.#queued = true;
    this.#beating = this.#beating.then(() => this.#beat());
    return this.#beating;
  }

  async live(queue?: string): Promise<LiveWorker[]> {
    const now = this.#context.store.now();
    const workers = this.#own(now);
    for await (const { value, cursor } of this.#records.scan([])) {
      if (!cursor.endsWith(this.#id)) workers.push(...value.filter(({ seenAt }) => seenAt > now - LIVE_FOR));
    }
    return workers.filter((worker) => queue === undefined || worker.queue === queue);
  }

  #own(seenAt: number): LiveWorker[] {
    return [...this.#context.workers]
      .filter(({ stopping }) => !stopping)
      .map((worker) => ({ ...worker.describe(), seenAt }));
  }

  async #beat(): Promise<void> {
    this.#queued = false;
    const first = this.#timer === undefined;
    clearTimeout(this.#timer);
    const workers = this.#own(this.#context.store.now());
    this.#timer = workers.length > 0 ? setTimeout(() => void this.announce(), BEAT).unref() : undefined;
    try {
      await this.#records.put([this.#id], workers.length > 0 ? workers : null);
      if (first) await this.#forgetTheDead();
    } catch (err) {
      this.#context.logger.debug({ err }, 'Could not record that the workers are alive');
    }
  }

  async #forgetTheDead(): Promise<void> {
    const before = this.#context.store.now() - FORGET_AFTER;
    for await (const { value, cursor, version } of this.#records.scan([])) {
      if (value.every(({ seenAt }) => seenAt < before))
        await this.#records.put(cursor.split('.').slice(1), null, { version });
    }
  }
}
