import { getRequestListener } from '@hono/node-server';
import { z } from 'zod';
import type { Client } from '../client/client.ts';
import type { Queue } from '../client/queue.ts';
import { type Notifications, notifications } from '../delivery/notifications/index.ts';
import { type Webhooks, webhooks } from '../delivery/webhooks/index.ts';
import { callback, check, options, whole } from '../model/options.ts';
import { type Authenticate, admission, hostList, type Token, tokenList } from './access.ts';
import { createApp } from './app.ts';
import { errorResponse, Refusal } from './refusal.ts';

export type { Authenticate, Grant, Token } from './access.ts';

export interface HandlerOptions {
  /** With neither this nor `authenticate`, everything is allowed, but only on loopback and `hosts`. */
  tokens?: readonly Token[];
  /** Asked about a request that has none of `tokens`: for your own sessions, or tokens kept in a database. */
  authenticate?: Authenticate;
  /** Host names to answer on with no token. Anyone who reaches the handler is then an operator, so guard it yourself. */
  hosts?: readonly string[];
  /** The path that it is mounted under, if the framework leaves that in the URL. Default `'/'`. */
  basePath?: string;
  /** Handles whose schemas check the jobs that are added over HTTP. Any other queue takes any JSON. */
  queues?: readonly Queue[];
  /** Default: `webhooks(client)`. The handler starts no worker. */
  webhooks?: Webhooks;
  /** Default: `notifications(client)`, which has no channels for a request to default to. */
  notifications?: Notifications;
  /** The largest request body. Default 2 MiB. */
  maxBodyBytes?: number;
}

/** The dashboard and the HTTP API. It holds nothing open, so there is nothing to close. */
export interface HttpHandler {
  /** For Hono and all else that speaks `Request` and `Response`. */
  fetch(request: Request): Promise<Response>;
  /** For `node:http`, Express and Fastify. It reads the body itself, so it goes before any body parser. */
  node(request: { url?: string | undefined }, response: { statusCode: number }): Promise<void>;
}

const madeBy = <Value>(maker: string, method: string) =>
  z.custom<Value>((value) => typeof Object(value)[method] === 'function', `must be what ${maker} gives`);

const handlerOptions = options({
  tokens: tokenList.optional(),
  authenticate: callback<Authenticate>().optional(),
  hosts: hostList.default([]),
  basePath: z
    .string()
    .regex(/^(\/[\w.~-]+)*\/?$/, `must be a path such as '/ops/queues'`)
    .default('/'),
  queues: z.array(madeBy<Queue>('client.queue()', 'addMany')).default([]),
  webhooks: madeBy<Webhooks>('webhooks(client)', 'publish').optional(),
  notifications: madeBy<Notifications>('notifications(client)', 'handleUnsubscribe').optional(),
  maxBodyBytes: whole(1, 64 * 1024 * 1024).default(2 * 1024 * 1024),
});

const ALREADY_READ = `Other middleware has read the body. Mount verdictq's handler before any body parser.`;

/**
 * What `verdictq serve` serves, to mount under any path of your own server.
 *
 * @example app.use('/ops', createHandler(client, { tokens: [{ token, name: 'on-call' }] }).node);
 */
export function createHandler(client: Client, given: HandlerOptions = {}): HttpHandler {
  const settings = check(handlerOptions, given, 'createHandler');
  const handles = new Map(settings.queues.map((queue) => [queue.name, queue]));
  const app = createApp(
    {
      client,
      queue: (name) => handles.get(name) ?? client.queue(name),
      webhooks: settings.webhooks ?? webhooks(client),
      notifications: settings.notifications ?? notifications(client),
    },
    { ...settings, admit: admission(settings) },
  );
  return {
    // Hono's `mount` passes its bindings on, and with them the peer's address.
    fetch: async (request, bindings?: object) => app.fetch(request, bindings),
    node: getRequestListener(
      (request, bindings) =>
        bindings.incoming.readableDidRead
          ? errorResponse(new Refusal('INTERNAL', ALREADY_READ))
          : app.fetch(request, bindings),
      { overrideGlobalObjects: false },
    ),
  };
}
