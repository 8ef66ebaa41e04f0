import { Cluster, type RedisOptions as DriverOptions, Redis } from 'ioredis';
import { invalid } from '../../model/errors.ts';
import { check } from '../../model/options.ts';
import { redisOptions } from './options.ts';

export type Driver = Redis | Cluster;

export interface Address {
  /** For messages. It holds no credentials. */
  label: string;
  /** Makes a connection that is not yet open. */
  dial(): Driver;
}

const PATIENCE = 5000;
const pause = (tries: number) => Math.min(50 * tries, 500);

/** The engine repeats calls itself, so the driver must fail them promptly and never send one late. */
const PROMPT: DriverOptions = {
  connectTimeout: PATIENCE,
  commandTimeout: PATIENCE,
  socketTimeout: PATIENCE,
  disconnectTimeout: 100,
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
  protocol: 2,
  // After a failover the old master may still take connections.
  reconnectOnError: ({ message }) => message.startsWith('READONLY'),
};

const SHAPE = /^redis(s?)(\+cluster)?:\/\/(?:([^:/]*)(?::([^/]*))?@)?([^/?#@]*)(?:\/(\d*))?$/i;
const HOST = /^(?:\[([\da-f:.]+)\]|([\w.-]*))(?::(\d{1,5}))?$/i;

export function readAddress(url: string, given: unknown): Address {
  const { tls: tlsOptions, sentinel } = check(redisOptions, given, 'connect: redis');
  const [matched, secure, cluster, user, password, hosts = '', db] = SHAPE.exec(url) ?? [];
  const nodes = hosts.split(',').map(readHost);
  const [first] = nodes;
  if (!matched || !first || (nodes.length > 1 && !cluster) || (cluster && (Number(db) > 0 || sentinel))) throw badUrl();

  const tls = tlsOptions ?? (secure ? {} : undefined);
  const shared = { ...PROMPT, username: decoded(user), password: decoded(password), tls };
  const eager = { lazyConnect: true, enableOfflineQueue: false };
  const label = (sentinel?.nodes ?? nodes).map(({ host, port }) => `${host}:${port}`).join(',');
  if (cluster) {
    const settings = {
      ...eager,
      clusterRetryStrategy: pause,
      slotsRefreshTimeout: PATIENCE,
      maxRedirections: 4,
      redisOptions: shared,
    };
    return { label, dial: () => new Cluster(nodes, settings) };
  }
  const place: DriverOptions = sentinel
    ? {
        name: sentinel.name,
        sentinels: sentinel.nodes,
        sentinelUsername: sentinel.username,
        sentinelPassword: sentinel.password,
        sentinelTLS: tls,
        enableTLSForSentinelMode: tls !== undefined,
        sentinelCommandTimeout: PATIENCE,
        sentinelRetryStrategy: pause,
        failoverDetector: true,
      }
    : first;
  return { label, dial: () => new Redis({ ...shared, ...eager, ...place, db: Number(db || 0), retryStrategy: pause }) };
}

function readHost(text: string): { host: string; port: number } {
  const [matched, v6, name, port = '6379'] = HOST.exec(text) ?? [];
  if (matched === undefined || Number(port) > 65_535) throw badUrl();
  return { host: v6 ?? (name || 'localhost'), port: Number(port) };
}

function decoded(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    throw badUrl();
  }
}

function badUrl() {
  return invalid(
    `The store's URL cannot be read. Write redis://user:password@host:port/db or redis+cluster://host:port,host:port, with the password percent-encoded.`,
  );
}
