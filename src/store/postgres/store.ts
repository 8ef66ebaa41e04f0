import { noCounts, STATES } from '../../model/job.ts';
import { check } from '../../model/options.ts';
import type { FailureTally, Store } from '../contract.ts';
import type { Opening } from '../opening.ts';
import { add, addWithin } from './add.ts';
import { type Answers, Changes, mayHint } from './changes.ts';
import { Claims } from './claims.ts';
import { Connections } from './connections.ts';
import { getControl, lanes, setControl, setLane, setTenant, tenants } from './controls.ts';
import { diagnose } from './diagnose.ts';
import { Hints } from './hints.ts';
import { decodeJobs, get, list } from './jobs.ts';
import { postgresOptions } from './options.ts';
import { keepMarked, prepare } from './prepare.ts';
import { records } from './records.ts';
import { Server } from './server.ts';
import { allowsListening } from './url.ts';
import { stateCode } from './wire.ts';

const NO_SECOND_POOL =
  'postgres.pool has no options to connect with, so handlers that hold all its connections can cost jobs their leases';

export async function openPostgres(url: string, opening: Opening, given: unknown = {}): Promise<Store> {
  const settings = check(postgresOptions, given, 'connect: postgres');
  const listen = allowsListening(url) && settings.listen;
  const connections = new Connections(url, settings);
  const server = new Server(connections, settings.schema, opening.namespace);
  const claims = new Claims(server);
  const hints = new Hints(connections, listen, opening.logger);
  let usableFrom: number;
  try {
    usableFrom = await prepare(connections, settings.schema, opening);
    // This sets the clock, and shows at once whether the role may use the schema.
    await server.call('getRecords', '', { keys: [] });
  } catch (error) {
    await connections.close();
    throw error;
  }

  const stopMarking = keepMarked(connections, settings.schema);

  let mustWarn = !connections.dialer;

  async function waking<Result>(queue: string, work: Promise<Result>): Promise<Result> {
    const result = await work;
    hints.wake(server.idOf(queue));
    return result;
  }

  return {
    claimsInFlight: 2,
    now: () => server.clock.now(),
    checkClock: () => server.clock.check(),
    add: (queue, jobs, tx) =>
      tx === undefined ? waking(queue, add(server, queue, jobs)) : addWithin(server, queue, jobs, tx, listen),
    claim: (queue, request) => claims.claim(queue, request),
    async extend(queue, leases, length) {
      const args = { leases: leases.map(({ id, token }) => ({ id, token })), length };
      const { answer } = await server.call<Record<string, number>>('extend', queue, args);
      return leases.map(({ id, token }) => answer[`${id} ${token}`]);
    },
    async write(queue, given, tx) {
      if (given.length === 0) return [];
      const changes = new Changes(given, tx !== undefined);
      if (tx !== undefined) {
        const args = { ...changes.args, silent: !listen || undefined };
        return changes.written((await server.call<Answers>('writeWithin', queue, args, changes.payload, tx)).answer);
      }
      const { now, answer } = await server.call<Answers>('write', queue, changes.args, changes.payload);
      if (given.some((change) => mayHint(change, now))) hints.wake(server.idOf(queue));
      return changes.written(answer);
    },
    overdue: async (queue, limit) => decodeJobs((await server.call('overdue', queue, { limit })).lines),
    get: (queue, ids, tx) => get(server, queue, ids, tx),
    holder: async (queue, name, tx) =>
      (await server.call<string | null>('holder', queue, name, '', tx)).answer ?? undefined,
    list: (queue, filter, page, tx) => list(server, queue, filter, page, tx),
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
    async prune(queue, state, before, limit, keepCount) {
      const args = { state: stateCode(state), before, limit, keepCount };
      const [oldest, owing] = (await server.call<[number | null, string[]]>('prune', queue, args)).answer;
      return { oldest: oldest ?? undefined, owing };
    },
    queues: async () => (await server.call<string[]>('queues', '', {})).answer,
    getControl: (queue, tx) => getControl(server, queue, tx),
    setControl: (queue, control) => waking(queue, setControl(server, queue, control)),
    lanes: (queue, query, tx) => lanes(server, queue, query, tx),
    setLane: (queue, lane, patch) => waking(queue, setLane(server, queue, lane, patch)),
    tenants: (queue, query) => tenants(server, queue, query),
    setTenant: (queue, tenant, patch) => waking(queue, setTenant(server, queue, tenant, patch)),
    watch(queue, listener) {
      if (mustWarn) opening.logger?.warn({}, NO_SECOND_POOL);
      mustWarn = false;
      return hints.watch(server.idOf(queue), listener);
    },
    tell: (queue, note) => hints.tell(server.idOf(queue), note),
    ...records(server),
    // It never joins a caller's transaction, which would keep its locks on the format and on every busy queue.
    async requireFormat(format) {
      if (format <= usableFrom) return;
      usableFrom = (await server.call<number>('requireFormat', '', { format })).answer;
    },
    diagnose: () => diagnose(connections),
    close() {
      stopMarking();
      hints.stop();
      return connections.close();
    },
  };
}
