// The servers that a run can have, with durable settings, and the faults that are particular to each.
import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { QUEUES } from './script.ts';

async function singleServer(store) {
  const { startServer } = await import(`../stores/${store}/server.ts`);
  const server = await startServer({ durable: true });
  return {
    url: server.url,
    ports: [server.port],
    stop: () => server.stop(),
    faults: {
      async 'server killed'(outage) {
        await server.kill();
        await outage();
        await server.restart();
      },
    },
  };
}

export const TARGETS = {
  async sqlite(namespace) {
    const { startServer } = await import('../stores/sqlite/server.ts');
    const { url: pattern, stop } = await startServer();
    const url = pattern.replace('{namespace}', namespace);
    return {
      url,
      ports: [],
      stop,
      faults: {
        async 'write lock held'(outage) {
          const database = new Sqlite(url.slice('sqlite:'.length), { timeout: 0 });
          while (!lock(database)) await sleep(2);
          await outage();
          database.close();
        },
      },
    };
  },

  postgres: () => singleServer('postgres'),
  redis: () => singleServer('redis'),
  'redis-failover': async () => (await import('./failover.ts')).startFailoverTarget(false),
  'redis-failover-lagging': async () => (await import('./failover.ts')).startFailoverTarget(true),
  nats: () => singleServer('nats'),

  async 'nats-cluster'(namespace) {
    const { startCluster } = await import('../stores/nats/server.ts');
    const { url, nodes, leaderOf, stop } = await startCluster();
    return {
      url,
      ports: nodes.map(({ port }) => port),
      stop,
      faults: {
        async 'leader killed'(outage) {
          const stream = `verdictq_${namespace}_${QUEUES.job}`;
          const leader = await leaderOf(stream);
          await leader.kill();
          await Promise.all([outage(), leaderOf(stream)]);
          await leader.start();
        },
      },
    };
  },
};

function lock(database) {
  try {
    return database.exec('BEGIN IMMEDIATE');
  } catch (error) {
    if (!error.code?.startsWith('SQLITE_BUSY')) throw error;
  }
}
