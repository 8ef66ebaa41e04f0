import { resolve } from 'node:path';
import { invalid } from '../../model/errors.ts';
import { check } from '../../model/options.ts';
import type { Store } from '../contract.ts';
import type { Opening } from '../opening.ts';
import { StoreClock } from '../store-clock.ts';
import { add } from './add.ts';
import { claim } from './claim.ts';
import { Connection } from './connection.ts';
import { getControl, setControl, setLane } from './controls.ts';
import { diagnose } from './diagnose.ts';
import { Hints } from './hints.ts';
import { list } from './list.ts';
import { OpenQueue } from './open-queue.ts';
import { sqliteOptions } from './options.ts';
import { count, get, holder, lanes, type QueueView, viewQueue } from './read.ts';
import { getRecords, putRecords, RECORD_PAGE, recordPage } from './records.ts';
import type { Sql } from './sql.ts';
import { survey } from './survey.ts';
import { extend, overdue, prune } from './upkeep.ts';
import { write } from './write.ts';

const NOW = `SELECT CAST(round(unixepoch('subsec') * 1000) AS INTEGER)`;
const QUEUES = 'SELECT name FROM verdictq_queues WHERE namespace = ? ORDER BY name';

/** `virtualNow` replaces SQLite's clock, for a test that moves time itself. */
export async function openSqlite(
  url: string,
  opening: Opening,
  given: unknown = {},
  virtualNow?: () => number,
): Promise<Store> {
  const [path = '', query] = url.replace(/^sqlite:(\/\/)?/i, '').split('?');
  if (path === '') throw invalid(`The store's URL names no file. Use sqlite:jobs.db, or sqlite::memory:.`);
  const settings = {
    ...check(sqliteOptions, Object.fromEntries(new URLSearchParams(query)), `The store's URL`),
    ...check(sqliteOptions, given, 'connect: sqlite'),
  };
  const connection = await Connection.open(path === ':memory:' ? path : resolve(path), opening, settings);
  const { namespace } = opening;
  const hints = new Hints(connection.sql, namespace);
  const clock = new StoreClock();

  function readClock(sql: Sql): number {
    if (virtualNow) return virtualNow();
    const now = sql.value<number>(NOW).get() ?? 0;
    clock.set(now);
    return now;
  }

  function viewing<Result>(name: string, work: (queue: QueueView) => Result): Promise<Result> {
    return connection.read((sql) => work(viewQueue(sql, namespace, name, readClock(sql))));
  }

  async function changing<Result>(name: string, work: (queue: OpenQueue) => Result, tx?: unknown): Promise<Result> {
    const { result, wake } = await connection.write((sql) => {
      const queue = new OpenQueue(sql, namespace, name, readClock(sql));
      const result = work(queue);
      queue.save();
      return { result, wake: queue.wake };
    }, tx);
    // The caller's transaction is another connection's, so its commit is seen by polling.
    if (wake && tx === undefined) hints.wake(name);
    return result;
  }

  await connection.read(readClock);
  return {
    trips: 1,
    now: virtualNow ?? (() => clock.now()),
    add: (name, jobs, tx) => changing(name, (queue) => add(queue, jobs), tx),
    claim: (name, request) => changing(name, (queue) => claim(queue, request)),
    extend: (name, leases, length) => changing(name, (queue) => extend(queue, leases, length)),
    write: (name, changes) => changing(name, (queue) => write(queue, changes)),
    overdue: (name, limit) => viewing(name, (queue) => overdue(queue, limit)),
    get: (name, ids) => viewing(name, (queue) => get(queue, ids)),
    holder: (name, unique) => viewing(name, (queue) => holder(queue, unique)),
    list: (name, filter, page) => viewing(name, (queue) => list(queue, filter, page)),
    count: (name, scope) => viewing(name, (queue) => count(queue, scope)),
    survey: (name, scope) => viewing(name, (queue) => survey(queue, scope)),
    prune: (name, state, before, limit) => changing(name, (queue) => prune(queue, state, before, limit)),
    queues: () => connection.read((sql) => sql.value<string>(QUEUES).all(namespace)),
    getControl: (name) => viewing(name, getControl),
    setControl: (name, control) => changing(name, (queue) => setControl(queue, control)),
    lanes: (name, query) => viewing(name, (queue) => lanes(queue, query)),
    setLane: (name, lane, patch) => changing(name, (queue) => setLane(queue, lane, patch)),
    watch: (name, listener) => hints.watch(name, listener),
    getRecords: (keys, tx) => connection.read((sql) => getRecords(sql, namespace, keys), tx),
    putRecords: (writes, tx) => connection.write((sql) => putRecords(sql, namespace, writes), tx),
    async *scanRecords(prefix, { after, reverse }, tx) {
      for (let from = after, full = true; full; ) {
        const page = await connection.read((sql) => recordPage(sql, namespace, prefix, from, reverse), tx);
        if (page.length > 0) yield page;
        from = page.at(-1)?.key;
        full = page.length === RECORD_PAGE;
      }
    },
    diagnose: () => connection.read(diagnose),
    async close() {
      hints.stop();
      connection.sql.db.close();
    },
  };
}
