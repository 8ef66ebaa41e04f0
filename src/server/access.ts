import { createHash } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import { name, options } from '../model/options.ts';
import { Refusal } from './refusal.ts';

/** What a caller may do. An empty grant allows everything. */
export interface Grant {
  /** Recorded as `by` in the history of the jobs that this caller moves. */
  name?: string;
  /** Allows GET alone. */
  readOnly?: boolean;
  /** Confines the caller to this tenant. `undefined` is refused, since a missing variable would open every tenant. */
  tenant?: string;
}

/** A secret, sent as `Authorization: Bearer <token>`, and what it allows. */
export interface Token extends Grant {
  /** At least 16 characters. */
  token: string;
}

/** Answers with what the request may do, or with `undefined` to refuse it. */
export type Authenticate = (request: Request) => Grant | undefined | Promise<Grant | undefined>;

const grant = options({ name: name.optional(), readOnly: z.boolean().optional(), tenant: name.exactOptional() });

const TOKEN_RULE = 'must be 16 to 512 visible ASCII characters. Make one with: openssl rand -hex 24';

export const secret = z.string({ error: TOKEN_RULE }).regex(/^[!-~]{16,512}$/, TOKEN_RULE);

export const tokenList = z
  .array(options({ token: secret, ...grant.shape }), { error: 'must be a list, as in [{ token, tenant }]' })
  .min(1, 'is empty, which would leave the server open. Give a token, or leave it out')
  .refine((tokens) => new Set(tokens.map(({ token }) => token)).size === tokens.length, 'holds one token twice');

export const hostList = z.array(
  z
    .string()
    .toLowerCase()
    .refine((host) => hostOf(`http://${host}`)?.hostname === host, 'must be a host name, with no scheme, port or path'),
);

export function isLoopback(host: string): boolean {
  const bare = host.replace(/^\[|\]$/g, '');
  return ipaddr.isValid(bare) ? ipaddr.process(bare).range() === 'loopback' : host === 'localhost';
}

interface Rules {
  tokens?: Token[];
  authenticate?: Authenticate;
  hosts: string[];
}

/** Decides who a request comes from. `peer` is its socket's address, where that is known. */
export type Admit = (request: Request, peer: string | undefined) => Promise<Grant>;

export function admission({ tokens, authenticate, hosts }: Rules): Admit {
  // Looking up a digest takes a time that tells nothing about the secret.
  const grants = new Map(tokens?.map(({ token, ...allowed }) => [digest(token), allowed]));
  return async (request, peer) => {
    refuseForeignPage(request);
    if (!tokens && !authenticate) {
      refuseStranger(request, peer, hosts);
      return {};
    }
    const bearer = /^Bearer +(\S+)$/i.exec(request.headers.get('authorization') ?? '')?.[1];
    const found = (bearer && grants.get(digest(bearer))) || (await authenticate?.(request));
    if (!found)
      throw new Refusal('UNAUTHORIZED', 'This needs a valid token. Send it as Authorization: Bearer <token>.');
    if (grant.safeParse(found).success) return found;
    throw new Refusal(
      'INTERNAL',
      'authenticate must answer with undefined or { name, readOnly, tenant }, whose tenant is text or left out.',
    );
  };
}

function refuseForeignPage({ headers, url }: Request): void {
  const site = headers.get('sec-fetch-site');
  const origin = headers.get('origin');
  // Browsers send Sec-Fetch-Site only to HTTPS and loopback. It comes first because a proxy may rewrite Host.
  const foreign = site
    ? site !== 'same-origin' && site !== 'none'
    : origin !== null && hostOf(origin)?.host !== new URL(url).host;
  if (foreign) throw new Refusal('FORBIDDEN', 'A page of another origin may not call this API. Call it from a server.');
}

/** A page whose own name has been pointed at this address counts as same-origin, but still sends that name. */
function refuseStranger({ url, headers }: Request, peer: string | undefined, hosts: string[]): void {
  const { hostname } = new URL(url);
  // A proxy on this machine makes every caller look local.
  const proxied = headers.has('x-forwarded-for') || headers.has('forwarded');
  if (hosts.includes(hostname) || (isLoopback(hostname) && isLoopback(peer ?? hostname) && !proxied)) return;
  throw new Refusal(
    'FORBIDDEN',
    'With no token, this server answers only on loopback. Give it a token, or name the host in `hosts` if your own login guards it.',
  );
}

function hostOf(url: string): URL | undefined {
  return URL.canParse(url) ? new URL(url) : undefined;
}

function digest(token: string): string {
  return createHash('sha256').update(token).digest('base64');
}
