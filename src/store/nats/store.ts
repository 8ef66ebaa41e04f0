import { setTimeout as sleep } from 'node:timers/promises';
import { closedError, VerdictqError } from '../../model/errors.ts';
import type { Store } from '../contract.ts';
import type { Opening } from '../opening.ts';
import { Watchers } from '../watchers.ts';
import type { Answer, Arguments, Operation } from './calls.ts';
import { diagnose } from './diagnose.ts';
import { Link } from './link.ts';
import { Log } from './log.ts';
import { Namespace } from './namespace.ts';
import { RecordStream } from './records.ts';
import { Route } from './route.ts';
import { readSettings } from './settings.ts';

const UPKEEP_EVERY = 8000;
/** How long `close` lets other clients' calls finish. */
const HANDOVER = 2000;

/**
 * Each queue is a stream that logs every change to it. One client, the holder, answers calls from an
 * index of that log, and appends what they change as an entry that counts only at the sequence it names.
 */
export async function openNats(url: string, opening: Opening, given: unknown = {}): Promise<Store> {
  const settings = await readSettings(url, given);
  const link = await Link.open(settings, opening.logger);
  const namespace = await Namespace.open(link, opening, settings.replicas).catch(async (error) => {
    await link.close();
    throw error;
  });
  const records = new RecordStream(namespace);
  const watchers = new Watchers();
  const routes = new Map<string, Route>();
  let closed = false;
  link.onReconnect = () => watchers.wakeAll();

  function route(queue: string): Route {
    if (closed) throw closedError();
    const found = routes.get(queue) ?? new Route(new Log(namespace, queue), watchers);
    routes.set(queue, found);
    return found;
  }

  function routed<Name extends Operation>(name: Name) {
    return async (queue: string, ...rest: Arguments<Name>): Promise<Answer<Name>> => route(queue).call(name, rest);
  }

  async function upkeep(): Promise<void> {
    try {
      for (const [queue, open] of routes) {
        if (open.idle) routes.delete(queue);
        await (open.idle ? open.close() : open.tidy());
      }
      await namespace.readClock();
      await records.removeTombstones();
    } catch (err) {
      if (!closed) opening.logger?.debug({ err }, 'Upkeep of the NATS store failed; trying again');
    }
    if (!closed) timer.refresh();
  }
  const timer = setTimeout(upkeep, UPKEEP_EVERY).unref();

  return {
    trips: 2,
    now: () => namespace.clock.now(),
    async add(queue, jobs, tx) {
      refuse(tx);
      return route(queue).add(jobs);
    },
    claim: async (queue, request) => route(queue).claim(request),
    extend: routed('extend'),
    write: routed('write'),
    overdue: routed('overdue'),
    get: routed('get'),
    holder: routed('holder'),
    list: routed('list'),
    count: routed('count'),
    survey: routed('survey'),
    prune: routed('prune'),
    getControl: routed('getControl'),
    setControl: routed('setControl'),
    lanes: routed('lanes'),
    setLane: routed('setLane'),
    queues: () => namespace.queues(),
    watch: (queue, listener) => route(queue).watch(listener),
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
      yield* records.scan(prefix, range);
    },
    diagnose: () => diagnose(namespace),
    async close() {
      closed = true;
      clearTimeout(timer);
      const leaving = Promise.all([...routes.values()].map((open) => open.close()));
      await Promise.race([leaving, sleep(HANDOVER, undefined, { ref: false })]);
      await link.close();
      await leaving;
    },
  };
}

function refuse(tx: unknown): void {
  if (tx === undefined) return;
  throw new VerdictqError(
    'UNSUPPORTED',
    'NATS cannot join a transaction. Leave tx out and add after the commit, with an idempotencyKey, or use PostgreSQL or SQLite.',
  );
}
