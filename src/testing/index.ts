import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as turn } from 'node:timers/promises';
import { type Client, createClient } from '../client/client.ts';
import { type ConnectOptions, connectOptions } from '../client/connect.ts';
import { contextOf } from '../client/internals.ts';
import { type Duration, milliseconds } from '../model/duration.ts';
import { NEVER } from '../model/gate.ts';
import { check, duration, options, time } from '../model/options.ts';
import { openSqlite } from '../store/sqlite/store.ts';
import type { ActiveJob } from '../worker/handler.ts';
import type { Run } from '../worker/run.ts';
import type { QueueWorker } from '../worker/worker.ts';
import { VirtualTimers } from './virtual-timers.ts';

export interface TestClock {
  now(): Date;
  /**
   * Moves time on, and on the way does all that would happen: retries, delays, schedules, timeouts,
   * retention, alerts. `advance(0)` just runs what is ready.
   */
  advance(duration: Duration): Promise<void>;
  /** For a handler that should take time on this clock. */
  sleep(duration: Duration): Promise<void>;
}

export interface TestClient extends Client {
  readonly clock: TestClock;
}

export interface TestOptions extends Pick<ConnectOptions, 'namespace' | 'logger' | 'alerts'> {
  /** Where the clock starts. Default: the real time. */
  now?: Date;
  /** How much real time `advance` gives a handler before it takes it for hung and moves on. Default 1 s. */
  patience?: Duration;
}

const testOptions = options({
  ...connectOptions.pick({ namespace: true, logger: true, alerts: true }).shape,
  now: time.optional(),
  patience: duration.prefault('1s'),
});

/** The job whose handler is calling. */
const caller = new AsyncLocalStorage<ActiveJob>();

/**
 * The real engine on an in-memory store, with a clock that only the test moves.
 *
 * @example
 * const client = await connectForTest();
 * await client.queue('mail', { backoff: '1h' }).work(sendMail);
 * await client.clock.advance('1d');
 */
export async function connectForTest(given: TestOptions = {}): Promise<TestClient> {
  const { namespace, logger, alerts, now = Date.now(), patience } = check(testOptions, given, 'connectForTest');
  const timers = new VirtualTimers(now);
  const store = await openSqlite('sqlite::memory:', { namespace, migrate: true, logger }, {}, () => timers.elapsed());
  // In one process no hint is missed, so there is no need to step through a poll for every second.
  const client = createClient(store, { namespace, logger, timers, timeout: 5000, poll: NEVER, alerts });
  const { close } = client;
  const rest = new Rest(contextOf(client).workers, timers, patience);
  client.use((job, next) => caller.run(job, next));
  let advancing: Promise<unknown> = Promise.resolve();

  const clock: TestClock = {
    now: () => new Date(timers.elapsed()),
    async advance(length) {
      const span = milliseconds(length, 'advance: the duration');
      advancing = advancing.then(async () => {
        const end = timers.elapsed() + span;
        do await rest.reached();
        while (timers.step(end));
      });
      await advancing;
    },
    sleep: (length) =>
      new Promise((resolve) => {
        const sleep = { job: caller.getStore() };
        timers.after(milliseconds(length, 'sleep: the duration'), () => {
          rest.sleeps.delete(sleep);
          resolve();
        });
        rest.sleeps.add(sleep);
      }),
  };
  return Object.assign(client, { clock, close: (stop = { grace: 0 }) => close(stop) });
}

/** Tells when nothing more will happen unless time moves. */
class Rest {
  readonly sleeps = new Set<{ job: ActiveJob | undefined }>();
  readonly #workers: ReadonlySet<QueueWorker>;
  readonly #timers: VirtualTimers;
  readonly #patience: number;
  readonly #hung = new WeakSet<Run>();

  constructor(workers: ReadonlySet<QueueWorker>, timers: VirtualTimers, patience: number) {
    this.#timers = timers;
    this.#workers = workers;
    this.#patience = patience;
  }

  async reached(): Promise<void> {
    // An add that is not awaited needs one turn to be written, and its wake-up another.
    for (let calm = 0, since = performance.now(); calm < 2; ) {
      await turn();
      const workers = [...this.#workers];
      const handling = workers
        .flatMap(({ renewals }) => [...renewals.runs])
        .filter((run) => run.job && !this.#hung.has(run));
      const busy = this.#timers.busy || workers.some((worker) => worker.busy);
      if (busy) since = performance.now();
      else if (performance.now() - since > this.#patience) for (const run of handling) this.#hung.add(run);
      calm = busy || this.#anyAwake(handling) ? 0 : calm + 1;
    }
  }

  /** A sleep in a batch, or outside any handler as in a mock server, stands for any one run. */
  #anyAwake(runs: Run[]): boolean {
    const awake = new Map(runs.map((run) => [run.job, run]));
    let others = 0;
    for (const { job } of this.sleeps) {
      if (!job || awake.get(job)?.batched) others += 1;
      else awake.delete(job);
    }
    return awake.size > others;
  }
}
