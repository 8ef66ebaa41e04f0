import { randomBytes } from 'node:crypto';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { onTestFinished } from 'vitest';
import { drive } from '../../../src/store/conformance/fixture.ts';
import { openStore } from '../../../src/store/open.ts';
import { startProxy } from '../../support/proxy.ts';
import { startServer } from './server.ts';

/** JetStream as an operator sees it. */
export async function openAdmin({ url }) {
  const connection = await connect({ servers: url });
  onTestFinished(() => connection.close());
  return jetstreamManager(connection);
}

export const streamOf = ({ namespace }, queue = 'jobs') => `verdictq_${namespace}_${queue}`;

/** The store itself, with no engine above it. */
export async function openDriver({ url, namespace }) {
  const store = await openStore(url, { namespace, migrate: true, logger: undefined });
  onTestFinished(() => store.close());
  return drive(store);
}

/** A server for one test, which may break it. */
export async function ownServer(settings) {
  const server = await startServer(settings);
  onTestFinished(() => server.stop());
  return { server, url: server.url, namespace: `t${randomBytes(6).toString('hex')}` };
}

/** The same place, through a network that can fail. */
export async function behindProxy({ url, namespace }) {
  const proxy = await startProxy(Number(new URL(url).port));
  onTestFinished(() => proxy.close());
  return { proxy, url: `nats://127.0.0.1:${proxy.port}`, namespace };
}
