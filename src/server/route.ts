import type { z } from 'zod';
import type { Client } from '../client/client.ts';
import type { Queue } from '../client/queue.ts';
import type { Notifications } from '../delivery/notifications/index.ts';
import type { Webhooks } from '../delivery/webhooks/index.ts';
import { check, options } from '../model/options.ts';
import type { Grant } from './access.ts';
import { Refusal } from './refusal.ts';
import { tenant } from './schemas/inputs.ts';

/** What the routes work with. */
export interface Backend {
  client: Client;
  queue(name: string): Queue;
  webhooks: Webhooks;
  notifications: Notifications;
}

/** A request that has been admitted and read. */
export interface Call extends Backend {
  grant: Grant;
  params: Record<string, string>;
  /** The query of a GET or DELETE, and otherwise the body. */
  given: unknown;
  verbatim: string | undefined;
  signal: AbortSignal;
}

/** The tenant of the token, or else the one that the request names. */
export type Scope = { tenant?: string };

type ParamsOf<Path extends string> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | ParamsOf<Tail>
    : Rest
  : never;

interface Description {
  /** The operation's id in the OpenAPI document. */
  id: string;
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  summary: string;
  /** A `tenant` route takes `tenant` and keeps within it. A `fleet` route is closed to a tenant's token. */
  reach: 'tenant' | 'fleet';
  /** The member of the body whose source text the route needs. */
  verbatim?: string;
}

/** One row of the table from which the router, the OpenAPI document and the test of isolation are all made. */
export interface Route extends Description {
  path: string;
  input: z.ZodObject;
  /** A string is sent as plain text. */
  output: z.ZodType;
  answer(call: Call): Promise<unknown>;
}

interface Definition<Path extends string, Shape extends z.ZodRawShape, Output extends z.ZodType> extends Description {
  path: Path;
  input?: Shape;
  output: Output;
  run(
    call: Omit<Call, 'params' | 'given'> & {
      params: Record<ParamsOf<Path>, string>;
      input: z.output<z.ZodObject<Shape>>;
      scope: Scope;
    },
  ): Promise<z.output<Output>>;
}

export function route<
  Path extends string,
  Output extends z.ZodType,
  Shape extends z.ZodRawShape = Record<never, never>,
>({ run, input: shape, ...described }: Definition<Path, Shape, Output>): Route {
  const { id, reach } = described;
  const input = options({ ...shape, ...(reach === 'tenant' && { tenant }) });
  return {
    ...described,
    input,
    async answer({ given, ...call }) {
      const checked: Record<string, unknown> = check(input, given, id);
      const { tenant: named, ...rest } = checked;
      const scope = scopeOf(call.grant, typeof named === 'string' ? named : undefined);
      // The compiler cannot follow a generic shape through the schema that was made of it.
      return run({ ...call, input: (reach === 'tenant' ? rest : checked) as z.output<z.ZodObject<Shape>>, scope });
    },
  };
}

export function takesBody({ method }: Route): boolean {
  return method !== 'GET' && method !== 'DELETE';
}

export function authorize({ readOnly, tenant }: Grant, { method, reach }: Route): void {
  if (readOnly && method !== 'GET') throw new Refusal('FORBIDDEN', 'This token is read-only. Use one that may write.');
  if (tenant !== undefined && reach === 'fleet')
    throw new Refusal('FORBIDDEN', 'This concerns every tenant, so it needs a token that is not limited to one.');
}

function scopeOf(grant: Grant, named: string | undefined): Scope {
  const tenant = grant.tenant ?? named;
  if ((named ?? tenant) !== tenant)
    throw new Refusal('FORBIDDEN', 'This token is limited to another tenant than the request names. Leave tenant out.');
  return tenant === undefined ? {} : { tenant };
}
