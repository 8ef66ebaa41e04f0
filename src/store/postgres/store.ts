import { noCounts, STATES } from '../../model/job.ts';
import { check } from '../../model/options.ts';
import type { FailureTally, Store } from '../contract.ts';
import type { Opening } from '../opening.ts';
import { add } from './add.ts';
import { type Answers, Changes } from './changes.ts';
import { Claims } from './claims.ts';
import { Connections } from './connections.ts';
import { getControl, lanes, setControl, setLane } from './controls.ts';
import { diagnose } from './diagnose.ts';
import { Hints } from './hints.ts';
import { get, list, readJobs } from './jobs.ts';
import { postgresOptions } from './options.ts';
import { prepare } from './prepare.ts';
import { records } from './records.ts';
import { Server } from './server.ts';
import { stateCode, timeOrNever } from './wire.ts';

export async function openPostgres(url: string, opening: Opening, given: unknown = {}): Promise<Store> {
  const settings = check(postgresOptions, given, 'connect: postgres');
  const connections = new Connections(url, settings);
  const server = new Server(connections, settings.schema, opening.namespace);
  const claims = new Claims(server);
  const hints = new Hints(settings.listen ? connections.config : undefined, opening.logger);
  try {
    await prepare(connections, settings.schema, opening);
    // This sets the clock, and shows at once whether the role may use the schema.
    await server.call('getRecords', '', { keys: [] });
  } catch (error) {
    await connections.close();
    throw error;
  }

  /** This process's workers need not wait for the server's hint, which a pooler may never pass on. */
  async function waking<Result>(queue: string, work: Promise<Result>): Promise<Result> {
    const result = await work;
    hints.wake(server.idOf(queue));
    return result;
  }

  return {
    trips: 2,
    now: () => server.clock.now(),
    add: (queue, jobs, tx) =>
      tx === undefined ? waking(queue, add(server, queue, jobs, tx)) : add(server, queue, jobs, tx),
    claim: (queue, request) => claims.claim(queue, request),
    async extend(queue, leases, length) {
      const args = { leases: leases.map(({ id, token }) => ({ id, token })), length };
      const { answer } = await server.call<Record<string, number>>('extend', queue, args);
      return leases.map(({ id, token }) => answer[`${id} ${token}`]);
    },
    async write(queue, given) {
      if (given.length === 0) return [];
      const changes = new Changes(given);
      const { answer } = await server.call<Answers>('write', queue, changes.args, changes.payload);
      if (given.some(({ next }) => next?.state !== 'running')) hints.wake(server.idOf(queue));
      return changes.written(answer);
    },
    overdue: async (queue, limit) => readJobs(server, queue, (await server.call('overdue', queue, { limit })).lines),
    get: (queue, ids) => get(server, queue, ids),
    holder: async (queue, { tenant, unique }) =>
      (await server.call<string | null>('holder', queue, { tenant, unique })).answer ?? undefined,
    list: (queue, filter, page) => list(server, queue, filter, page),
    async count(queue, scope) {
      const { answer } = await server.call<number[]>('count', queue, scope);
      const counts = noCounts();
      for (const [code, state] of STATES.entries()) counts[state] = answer[code] ?? 0;
      return counts;
    },
    async survey(queue, scope) {
      const { answer } = await server.call<{ oldestReadyAt: number | null; failures: FailureTally[] }>(
        'survey',
        queue,
        scope,
      );
      return { oldestReadyAt: answer.oldestReadyAt ?? undefined, failures: answer.failures };
    },
    async prune(queue, state, before, limit) {
      const { answer } = await server.call<number>('prune', queue, { state: stateCode(state), before, limit });
      return Number.isFinite(timeOrNever(answer)) ? answer : undefined;
    },
    queues: async () => (await server.call<string[]>('queues', '', {})).answer,
    getControl: (queue) => getControl(server, queue),
    setControl: (queue, control) => waking(queue, setControl(server, queue, control)),
    lanes: (queue, query) => lanes(server, queue, query),
    setLane: (queue, lane, patch) => waking(queue, setLane(server, queue, lane, patch)),
    watch: (queue, listener) => hints.watch(server.idOf(queue), listener),
    ...records(server),
    diagnose: () => diagnose(connections),
    close() {
      hints.stop();
      return connections.close();
    },
  };
}
