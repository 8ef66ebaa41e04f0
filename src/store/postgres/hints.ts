import pg from 'pg';
import type { Logger } from '../opening.ts';
import { Watchers } from '../watchers.ts';
import { unavailable } from './errors.ts';

const RECONNECT_AFTER = 500;

/** Wake-ups, from this process directly and from others by LISTEN, on a connection that the first watcher opens. */
export class Hints {
  readonly #watchers = new Watchers();
  readonly #config: pg.ClientConfig | undefined;
  readonly #logger: Logger | undefined;
  #client: pg.Client | undefined;
  #retry: NodeJS.Timeout | undefined;
  #stopped = false;

  /** With no `config`, nothing is heard from other processes. */
  constructor(config: pg.ClientConfig | undefined, logger: Logger | undefined) {
    this.#config = config;
    this.#logger = logger;
  }

  watch(queueId: string, listener: () => void): () => void {
    const stop = this.#watchers.add(queueId, listener);
    if (!this.#client && !this.#retry) this.#listen();
    return stop;
  }

  wake(queueId: string): void {
    this.#watchers.wake(queueId);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#retry);
    this.#drop();
  }

  #listen(): void {
    this.#retry = undefined;
    if (!this.#config || this.#stopped || this.#watchers.size === 0) return;
    const client = new pg.Client(this.#config);
    this.#client = client;
    const lost = (error: unknown) => {
      if (this.#client !== client) return;
      this.#logger?.debug({ err: unavailable(error) }, 'Not listening for wake-ups; workers poll meanwhile');
      this.#drop();
      this.#retry = setTimeout(() => this.#listen(), RECONNECT_AFTER);
    };
    client.on('error', lost).on('notification', ({ payload = '' }) => this.wake(payload));
    client
      .connect()
      .then(() => client.query('LISTEN verdictq'))
      .then(() => this.#watchers.wakeAll(), lost);
  }

  #drop(): void {
    const client = this.#client;
    this.#client = undefined;
    // A server that is gone would never answer the goodbye.
    void client?.end();
    client?.connection.stream.destroy();
  }
}
