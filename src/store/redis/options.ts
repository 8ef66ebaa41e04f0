import type { ConnectionOptions } from 'node:tls';
import { z } from 'zod';
import { options, whole } from '../../model/options.ts';

export interface RedisOptions {
  /** For `rediss://`, such as `ca`, `cert` and `key`. Giving it turns TLS on. */
  tls?: ConnectionOptions;
  /**
   * Finds the master through Sentinel. The URL then gives only the credentials and the database.
   *
   * @example connect('redis://:password@', { redis: { sentinel: { name: 'jobs', nodes: [{ host: 's1', port: 26379 }] } } })
   */
  sentinel?: { name: string; nodes: { host: string; port: number }[]; username?: string; password?: string };
}

export const redisOptions = options({
  tls: z
    .custom<ConnectionOptions>((value) => typeof value === 'object' && value !== null, 'must be an object')
    .optional(),
  sentinel: options({
    name: z.string().min(1),
    nodes: z.array(options({ host: z.string().min(1), port: whole(1, 65_535) })).min(1),
    username: z.string().optional(),
    password: z.string().optional(),
  }).optional(),
});
