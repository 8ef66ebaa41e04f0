import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../src/index.ts';
import { conformance } from '../../../src/store/conformance/suite.ts';
import { openStore } from '../../../src/store/open.ts';
import { certificate } from '../../support/certificate.ts';
import { freshPlace, many, openClient } from '../../support/clients.ts';
import { command, startCluster, startSentinel, startServer } from './server.ts';

async function runsAJob(queue) {
  expect((await queue.wait((await queue.add({})).id)).state).toBe('succeeded');
}

test('TLS checks the server, and carries jobs and wake-ups', async () => {
  const { cert, certFile, keyFile } = certificate('127.0.0.1');
  const server = await startServer({
    settings: (port) => [
      'port 0',
      `tls-port ${port}`,
      `tls-cert-file ${certFile}`,
      `tls-key-file ${keyFile}`,
      'tls-auth-clients no',
    ],
  });
  onTestFinished(() => server.stop());
  const url = server.url.replace('redis', 'rediss');
  await expect(connect(url)).rejects.toThrow(/self.signed/);
  const queue = (await openClient({ url }, { poll: '1h', redis: { tls: { ca: cert } } })).queue('jobs');
  await (await queue.work(() => {})).idle();
  await runsAJob(queue);
});

test('through Sentinel, work goes on after the master is killed', async () => {
  const { url, options, master, replica, stop } = await startSentinel();
  onTestFinished(stop);
  const queue = (await openClient({ url }, { ...options, timeout: '40s' })).queue('jobs');
  await queue.work(() => {});
  await runsAJob(queue);
  await master.kill();
  await runsAJob(queue);
  expect(await command(replica.port, 'INFO', 'replication')).toContain('role:master');
});

describe('a cluster of three', () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster();
    return cluster.stop;
  });

  test('spreads queues over its shards, and wakes their workers', async () => {
    const client = await openClient({ url: cluster.url, namespace: 'spread' }, { poll: '1h' });
    for (const { data } of many(12)) {
      const queue = client.queue(`queue-${data.n}`);
      await (await queue.work(() => {})).idle();
      await runsAJob(queue);
    }
    for (const { port } of cluster.nodes)
      expect(await command(port, 'KEYS', 'verdictq:{spread:*}:data')).not.toEqual([]);
    expect((await client.health()).queues).toHaveLength(12);
  });

  conformance(() => {
    const { namespace } = freshPlace();
    return async (suffix = '') => {
      const store = await openStore(cluster.url, { namespace: namespace + suffix, migrate: true, logger: undefined });
      onTestFinished(() => store.close());
      return store;
    };
  });
});
