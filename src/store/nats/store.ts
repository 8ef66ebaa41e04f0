import { setTimeout as sleep } from 'node:timers/promises';
import { closedError, VerdictqError } from '../../model/errors.ts';
import type { Store } from '../contract.ts';
import type { Opening } from '../opening.ts';
import type { Driver } from '../sqlite/driver.ts';
import { Watchers } from '../watchers.ts';
import type { Answer, Arguments, Operation } from './calls.ts';
import { diagnose } from './diagnose.ts';
import { onceListening } from './faults.ts';
import { IndexFaults } from './index-faults.ts';
import { Link } from './link.ts';
import { Log } from './log.ts';
import { migrate } from './migrations.ts';
import { Namespace } from './namespace.ts';
import { RecordStream } from './records.ts';
import { requireFormat } from './require-format.ts';
import { NOTE, Route } from './route.ts';
import type { Settings } from './settings.ts';
import type { Thread } from './thread.ts';

const UPKEEP_EVERY = 8000;
/** How long `close` lets other clients' calls finish. */
const HANDOVER = 2000;
/** A record or a job of the largest size must fit in one message. This is the server's default. */
const MIN_PAYLOAD = 1024 * 1024;

/**
 * Each queue is a stream that logs every change to it. One client, the leader, answers calls from an
 * index of that log, and appends what they change as an entry that counts only at the sequence it names.
 */
export async function connectNats(settings: Settings, opening: Opening, driver: Driver, thread?: Thread) {
  const link = await Link.open(settings, opening.logger);
  const namespace = new Namespace(link, opening.namespace, settings, driver);
  await setUp(namespace, opening).catch(async (error) => {
    await link.close();
    throw error;
  });
  const records = new RecordStream(namespace);
  /** Callers at one moment share the work, since a burst of first uses would each update the streams. */
  const requiring = new Map<number, Promise<void>>();
  const watchers = new Watchers();
  const routes = new Map<string, Route>();
  const faults = new IndexFaults(link, namespace.names.indexFaults);
  const led = new Set<string>();
  let leadsAll = false;
  let closed = false;
  link.onReconnect = () => watchers.wakeAll();
  // If this fails, the upkeep reads it, or a queue's log tells.
  link.listen(namespace.names.formatHint, () => void namespace.marker.read().catch(() => {}));

  function route(queue: string): Route {
    if (closed) throw closedError();
    const found = routes.get(queue) ?? new Route(new Log(namespace, namespace.names.queue(queue)), watchers, faults);
    routes.set(queue, found);
    return found;
  }

  function routed<Name extends Operation>(name: Name) {
    return async (queue: string, ...rest: Arguments<Name>): Promise<Answer<Name>> => route(queue).call(name, rest);
  }

  async function lead(queues: readonly string[] | undefined): Promise<void> {
    leadsAll ||= queues === undefined;
    for (const queue of queues ?? (await namespace.queues())) {
      route(queue).lead('process');
      led.add(queue);
    }
  }

  async function upkeep(): Promise<void> {
    try {
      for (const [queue, open] of routes) {
        if (open.idle) {
          routes.delete(queue);
          thread?.release(queue);
        }
        await (open.idle ? open.close() : open.tidy());
      }
      faults.tidy();
      if (leadsAll) await lead(undefined);
      await namespace.readClock();
      await records.removeTombstones();
      await Promise.all([namespace.marker.read(), namespace.account.space()]);
      await namespace.recordLimit();
    } catch (err) {
      if (!closed) opening.logger?.debug({ err }, 'Upkeep of the NATS store failed; trying again');
    }
    if (!closed) timer.refresh();
  }
  const timer = setTimeout(upkeep, UPKEEP_EVERY).unref();

  const store: Store = {
    claimsInFlight: 2,
    readsNeedWorker: true,
    now: () => namespace.clock.now(),
    checkClock: () => namespace.clock.check(),
    async add(queue, jobs, tx) {
      refuse(tx);
      return route(queue).add(jobs);
    },
    async claim(queue, request) {
      const claim = await route(queue).claim(request);
      if (claim.jobs.length > 0) thread?.watchFor(queue);
      return claim;
    },
    extend: routed('extend'),
    async write(queue, changes, tx) {
      refuse(tx);
      return route(queue).call('write', [changes]);
    },
    overdue: routed('overdue'),
    async get(queue, ids, tx) {
      refuse(tx);
      return route(queue).get(ids);
    },
    async holder(queue, name, tx) {
      refuse(tx);
      return route(queue).call('holder', [name]);
    },
    list: (queue, filter, page) => routed('list')(queue, filter, page),
    count: routed('count'),
    survey: routed('survey'),
    prune: routed('prune'),
    getControl: (queue) => routed('getControl')(queue),
    setControl: routed('setControl'),
    lanes: (queue, query) => routed('lanes')(queue, query),
    setLane: routed('setLane'),
    async tenants(queue, query) {
      // Format 1 has no such call, and while it may lead, no tenant has a gate.
      const { marker } = namespace;
      if (query.gated && marker.usableFrom === 1) await marker.read();
      return query.gated && marker.usableFrom === 1 ? [] : route(queue).call('tenants', [query]);
    },
    setTenant: routed('setTenant'),
    queues: () => namespace.queues(),
    watch(queue, listener) {
      const worked = route(queue);
      thread?.take(queue, (loaded) => worked.threadHasIndex(loaded));
      return worked.watch(listener);
    },
    async load(queues) {
      await Promise.all([...new Set([...queues, ...led])].map((queue) => route(queue).load()));
    },
    lead,
    tell(queue, note) {
      watchers.wake(queue, note);
      link.tell(namespace.names.queue(queue).wake, `${NOTE}${note}`);
    },
    async getRecords(keys, tx) {
      refuse(tx);
      return records.get(keys);
    },
    async putRecords(writes, tx) {
      refuse(tx);
      return records.put(writes);
    },
    async *scanRecords(prefix, range, tx) {
      refuse(tx);
      yield* range.anyOrder ? records.scanAsWritten(prefix) : records.scan(prefix, range);
    },
    async requireFormat(format, tx) {
      refuse(tx);
      const call = requiring.get(format) ?? requireFormat(namespace, format).finally(() => requiring.delete(format));
      requiring.set(format, call);
      return call;
    },
    space: () => namespace.space(),
    diagnose: async () => (await Promise.all([diagnose(namespace), faults.diagnose()])).flat(),
    async close() {
      closed = true;
      clearTimeout(timer);
      const leaving = Promise.all([...routes.values()].map((open) => open.close()).concat(thread?.close() ?? []));
      await Promise.race([leaving, sleep(HANDOVER, undefined, { ref: false })]);
      await link.close();
      await leaving;
    },
  };
  return { store, route };
}

async function setUp(namespace: Namespace, opening: Opening): Promise<void> {
  if ((namespace.link.server?.max_payload ?? MIN_PAYLOAD) < MIN_PAYLOAD) {
    throw new VerdictqError(
      'UNSUPPORTED',
      `The NATS server's max_payload is too small for a job of the largest size. Set it to 1MB, the default, or more.`,
    );
  }
  await onceListening(() => migrate(namespace, opening).then(() => namespace.startClock()));
  await namespace.recordLimit();
}

function refuse(tx: unknown): void {
  if (tx === undefined) return;
  throw new VerdictqError(
    'UNSUPPORTED',
    'NATS cannot join a transaction. Leave tx out and add after the commit, with an idempotencyKey, or use PostgreSQL or SQLite.',
  );
}
