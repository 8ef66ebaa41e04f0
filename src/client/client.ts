import { EventEmitter } from 'node:events';
import { closedError } from '../model/errors.ts';
import { callback, check, name as queueName, refuseOptions } from '../model/options.ts';
import type { Schema } from '../model/schema.ts';
import { Activity, type ActivityOptions, type ActivityPoint } from '../operations/activity.ts';
import type { Thresholds } from '../operations/alert-rules.ts';
import { type AlertListener, AlertWatch } from '../operations/alert-watch.ts';
import { type HealthOptions, health } from '../operations/health.ts';
import type { Health } from '../operations/report.ts';
import type { Finding, Store } from '../store/contract.ts';
import type { Logger } from '../store/opening.ts';
import { patient } from '../store/persist.ts';
import type { Context, Settled } from '../worker/context.ts';
import type { Middleware } from '../worker/handler.ts';
import { Presence } from '../worker/presence.ts';
import { SoloPermit } from '../worker/solo-permit.ts';
import { atMost, type Timers } from '../worker/timers.ts';
import { type QueueWorker, type StopOptions, stopOptions } from '../worker/worker.ts';
import { AddBuffer } from './add-buffer.ts';
import { registerContext } from './internals.ts';
import { guarded } from './logging.ts';
import { openQueue, type Queue, type QueueOptions, queueOptions } from './queue.ts';
import { Waiters } from './waiting.ts';
import { WeakCache } from './weak-cache.ts';

/** A connection to one namespace of a store. */
export interface Client {
  readonly namespace: string;

  /**
   * A handle on a queue, made without a call to the store. A process that only adds or inspects needs no options.
   *
   * @example const purges = client.queue('cache-purge', { schema: Purge, maxAttempts: 5, backoff: ['30s', '2m'] });
   */
  queue<Input, Output>(name: string, options: QueueOptions & { schema: Schema<Input, Output> }): Queue<Input, Output>;
  queue<Data = unknown>(name: string, options?: QueueOptions & { schema?: Schema<Data> }): Queue<Data>;

  /** Wraps every run of this client's workers, the first added outermost. */
  use(middleware: Middleware): void;

  /** The state of each queue, unresolved failures grouped by cause, and the alerts that are firing. */
  health(options?: HealthOptions): Promise<Health>;

  /**
   * Of all the processes that listen, one hears each alert when it fires and when it clears, at least
   * once. Returns how to stop listening.
   *
   * @example client.onAlert(({ id, state, message, next }) => pager.send({ id, state, text: `${message}. ${next}` }));
   */
  onAlert(listener: AlertListener): () => void;

  /** The fleet's verdicts in ten-second slices, over the last 15 minutes at most. */
  activity(options?: ActivityOptions): Promise<ActivityPoint[]>;

  /** The health report and this process's verdict counters, in Prometheus's text format. */
  metrics(): Promise<string>;

  /** Checks the store's settings on which the promises depend, and says what to change. */
  doctor(): Promise<Finding[]>;

  /** Stops this client's workers, finishes its adds, and leaves no handle open. */
  close(options?: StopOptions): Promise<void>;
}

export interface ClientSettings {
  namespace: string;
  logger: Logger | undefined;
  timers: Timers;
  timeout: number;
  poll: number;
  alerts: Thresholds;
}

/** How long `close` waits for adds to a store that does not answer. */
const LAST_ADDS = 3000;

export function createClient(
  store: Store,
  { namespace, logger, timers, timeout, poll, alerts }: ClientSettings,
): Client {
  let closing: Promise<void> | undefined;
  let closed = false;
  const shared = {
    store,
    patiently: patient(timeout, () => closed),
    logger: guarded(logger),
    workers: new Set<QueueWorker>(),
  };
  const context: Context = {
    ...shared,
    timeout,
    timers,
    poll,
    middleware: [],
    events: new EventEmitter<{ settled: [Settled] }>().setMaxListeners(0),
    presence: new Presence(shared),
    soloPermit: new SoloPermit(),
    beforeClose: new Set(),
  };
  const sources = { context, activity: new Activity(context), thresholds: alerts };
  const watch = new AlertWatch(sources);
  // A server is asked about any number of names. A handle, or an add or wait under way, keeps these alive.
  const buffers = new WeakCache((name) => new AddBuffer(context, name));
  const waits = new WeakCache((name) => new Waiters(context, name));
  const refuseIfClosing = () => {
    if (closing) throw closedError();
  };

  async function shutDown(workers: Promise<unknown>): Promise<void> {
    // Handlers may add and inspect until they end, so the store outlives the workers.
    await workers;
    const hooks = [...context.beforeClose].map(async (hook) => hook());
    await atMost(LAST_ADDS, Promise.allSettled([...hooks, ...buffers.values().map(({ flushed }) => flushed)]));
    closed = true;
    for (const waiters of waits.values()) waiters.fail(closedError());
    await store.close();
  }

  const client: Client = {
    namespace,
    queue<Input, Output>(name: string, given: QueueOptions = {}) {
      check(queueName, name, `A queue's name`);
      const { schema, delivery, ...policy } = check(queueOptions, given, 'queue');
      const binding = { context, queue: name, policy, schema, delivery: delivery || undefined };
      return openQueue<Input, Output>(binding, buffers.get(name), waits.get(name), refuseIfClosing);
    },
    use(middleware) {
      context.middleware.push(check(callback<Middleware>(), middleware, 'use: the middleware'));
    },
    health: (given) => health(sources, given),
    onAlert(listener) {
      refuseIfClosing();
      return watch.listen(check(callback<AlertListener>(), listener, 'onAlert: the listener'));
    },
    activity: (given) => sources.activity.points(given),
    async metrics(stray?: unknown) {
      refuseOptions(stray, 'metrics', 'They cover the whole namespace. For one tenant or queue, use health');
      return (await import('../operations/metrics.ts')).metrics(sources, namespace);
    },
    doctor: () => context.patiently(() => store.diagnose()),
    async close(given = {}) {
      check(stopOptions, given, 'close');
      const workers = Promise.all([...context.workers].map((worker) => worker.stop(given)));
      closing ??= shutDown(workers);
      await closing;
    },
  };
  registerContext(client, context);
  return client;
}
