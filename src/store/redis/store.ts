import { VerdictqError } from '../../model/errors.ts';
import type { Store } from '../contract.ts';
import type { Opening } from '../opening.ts';
import { StoreClock } from '../store-clock.ts';
import { readAddress } from './address.ts';
import { diagnose } from './diagnose.ts';
import { getControl, lanes, setControl, setLane } from './gates.ts';
import { Hints } from './hints.ts';
import { Link } from './link.ts';
import { count, list } from './list.ts';
import { prepare } from './prepare.ts';
import { keyOf, QueueKeys } from './queue-keys.ts';
import { RecordKeys } from './records.ts';
import { survey } from './survey.ts';
import { add, claim, extend, prune, write } from './transitions.ts';
import { type JobsReply, readFound } from './wire.ts';

export async function openRedis(url: string, opening: Opening, given: unknown = {}): Promise<Store> {
  const { namespace } = opening;
  const prefix = keyOf(namespace);
  const link = await Link.open(readAddress(url, given));
  const clock = new StoreClock();
  try {
    await prepare(link, prefix, opening);
    const [seconds, microseconds] = await link.ask((redis) => redis.time());
    clock.set(Number(seconds) * 1000 + Number(microseconds) / 1000);
  } catch (error) {
    link.close();
    throw error;
  }
  const hints = new Hints(link.address);
  const records = new RecordKeys(link, prefix);
  const keys = (queue: string) => new QueueKeys(link, namespace, queue);

  /** The list of queues is in another cluster slot, so it is written apart: first, and once for each connection. */
  async function listed(queue: string): Promise<QueueKeys> {
    if (!link.registered.has(queue)) await link.run('register', prefix, [queue]);
    link.registered.add(queue);
    return keys(queue);
  }

  return {
    trips: 2,
    pipelined: true,
    now: () => clock.now(),
    async add(queue, jobs, tx) {
      refuse(tx);
      return add(await listed(queue), clock, jobs);
    },
    claim: (queue, request) => claim(keys(queue), clock, request),
    extend: (queue, leases, length) => extend(keys(queue), leases, length),
    write: (queue, changes) => write(keys(queue), changes),
    overdue: async (queue, limit) => readFound(await keys(queue).run<JobsReply>('overdue', [limit])),
    get: (queue, ids) => keys(queue).get(ids),
    holder: async (queue, { tenant, unique }) =>
      (await link.ask((redis) => redis.hget(`${keys(queue).prefix}:unique`, `${tenant}\n${unique}`))) ?? undefined,
    list: (queue, filter, page) => list(keys(queue), filter, page),
    count: (queue, scope) => count(keys(queue), scope),
    survey: (queue, scope) => survey(keys(queue), scope),
    prune: (queue, state, before, limit) => prune(keys(queue), state, before, limit),
    queues: () => link.ask((redis) => redis.smembers(`${prefix}:queues`)),
    getControl: (queue) => getControl(keys(queue)),
    setControl: async (queue, control) => setControl(await listed(queue), control),
    lanes: (queue, query) => lanes(keys(queue), query),
    setLane: async (queue, lane, patch) => setLane(await listed(queue), lane, patch),
    watch: (queue, listener) => hints.watch(keys(queue).prefix, listener),
    async getRecords(names, tx) {
      refuse(tx);
      return records.get(names);
    },
    async putRecords(writes, tx) {
      refuse(tx);
      return records.put(writes);
    },
    async *scanRecords(start, range, tx) {
      refuse(tx);
      yield* records.scan(start, range);
    },
    diagnose: () => diagnose(link),
    async close() {
      hints.close();
      link.close();
    },
  };
}

function refuse(tx: unknown): void {
  if (tx === undefined) return;
  throw new VerdictqError(
    'UNSUPPORTED',
    'Redis cannot join a transaction. Leave tx out and add after the commit, with an idempotencyKey, or use PostgreSQL or SQLite.',
  );
}
