import type { Duration } from '../../model/duration.ts';
import type { TenantScope } from '../../model/filter.ts';
import type { Sent } from '../../model/job.ts';
import type { LaneLimits, Rate } from '../../model/limits.ts';
import type { Verdict } from '../../model/verdict.ts';
import type { WireDetail } from '../http/exchange.ts';
import type { Signature } from './signature.ts';
import type { StatusVerdicts } from './verdicts.ts';

/** The limits are those of the endpoint's lane, across the fleet, and lie over the queue's `perLane`. */
export interface NewEndpoint extends LaneLimits {
  /** A user and password in it are taken out, kept like a header, and sent as Basic authentication. */
  url: string;
  /** Types or patterns, where `*` is one word, and at the end one or more. Default `['*']`. */
  events?: readonly string[];
  /** It then gets this tenant's events, and no others. */
  tenant?: string;
  description?: string;
  /** Sent with every delivery. Their values are never shown again. */
  headers?: Record<string, string>;
  /** `whsec_` and 24 to 64 bytes in base64, or to 75 for `'svix'`. Other schemes take any text. Default: a new one. */
  secret?: string;
  /** How requests are signed. Default `'standard'`. Any other shuts out the releases of format 1. */
  signature?: Signature;
  /** With `false` the body is the event's `data` alone, which also shuts out those releases. Default `true`. */
  envelope?: boolean;
  /** These lie over the outbox's. */
  verdicts?: StatusVerdicts;
}

type Changeable = Omit<NewEndpoint, 'url' | 'tenant' | 'secret'>;

/** Each field that is given replaces the old one whole, and `null` restores its default. */
export type EndpointChanges = { url?: string } & { [Field in keyof Changeable]?: Changeable[Field] | null };

/** An endpoint as it stood when it was read. It holds nothing secret. Lengths are milliseconds. */
export interface Endpoint extends LaneLimits<number> {
  id: string;
  url: string;
  events: string[];
  tenant?: string;
  description?: string;
  /** The names of its custom headers, with `authorization` if its URL had credentials. */
  headerNames: string[];
  verdicts?: StatusVerdicts;
  /** Missing for `'standard'`. */
  signature?: Signature;
  /** Missing unless it is `false`. */
  envelope?: boolean;
  state: 'enabled' | 'disabled';
  /** By `disable`, by a 410, or by failing for `disableAfter`. */
  disabledReason?: 'manual' | 'gone' | 'failing';
  disabledAt?: Date;
  /** The first failure since the last success. */
  failingSince?: Date;
  /** Whether its secrets and headers are all encrypted in the store. */
  encrypted: boolean;
  createdAt: Date;
  updatedAt: Date;
}

export interface EndpointListOptions extends TenantScope {
  state?: Endpoint['state'];
  /** Part of the URL, description or id, in any case. */
  search?: string;
  /** Only those that have a `failingSince`, or only the others. */
  failing?: boolean;
  /** Default 100, at most 10,000. */
  limit?: number;
  /** From the page before. */
  cursor?: string;
}

export interface EndpointPage {
  endpoints: Endpoint[];
  /** Missing on the last page. */
  cursor?: string;
}

export interface EnableOptions extends TenantScope {
  /** Also releases the deliveries that were parked because it was disabled. Default false. */
  release?: boolean;
  /** Spreads those out: deliveries a second, or `{ limit, per }`. */
  rate?: number | Rate;
  /** Releases at most this many, oldest first: for instance, the number that a dry run gave. */
  limit?: number;
  /** Changes nothing, and gives as `released` what the same call would release now. */
  dryRun?: boolean;
  /** Who did it, for each released delivery's `actions`. */
  by?: string;
}

export interface PingOptions extends TenantScope {
  /** How long to wait for the answer. Default: not at all. */
  wait?: Duration;
}

/** What came of one request. It has a `status` if the receiver gave one. */
export interface Answer extends Partial<WireDetail> {
  verdict: Verdict;
  sent: Sent;
  error?: { message: string; code?: string };
}

export interface Pinged {
  id: string;
  deliveries: [string];
  /** Missing unless a worker has tried it within `wait`. */
  answer?: Answer;
}

export interface RotateOptions extends TenantScope {
  /** Default: a new one. */
  secret?: string;
  /** How long earlier secrets go on signing beside it. Default 24 h; 0 ends them now. */
  overlap?: Duration;
}

/**
 * A change binds every run that starts after its call resolves, in any process. Except in `get`, an
 * unknown id, or another tenant's, is `NOT_FOUND`.
 */
export interface Endpoints {
  /**
   * Refuses a bad URL, header or secret, and with `CONFLICT` one more than `maxEndpoints`. The answer has the secret, for the receiver.
   *
   * @example const { id, secret } = await hooks.endpoints.create({ url, events: ['invoice.*'], tenant: 'acme' });
   */
  create(endpoint: NewEndpoint): Promise<Endpoint & { secret: string }>;
  get(id: string, scope?: TenantScope): Promise<Endpoint | undefined>;
  /** One tenant's after another's, each oldest first, except that those made by a release of format 1 come before the rest. */
  list(options?: EndpointListOptions): Promise<EndpointPage>;
  /**
   * Deliveries that are waiting go to the new URL with the new headers.
   *
   * @example await hooks.endpoints.update(id, { rate: { limit: 10, per: '1s' }, verdicts: { 404: 'permanent' } });
   */
  update(id: string, changes: EndpointChanges, scope?: TenantScope): Promise<Endpoint>;
  /** Its deliveries, waiting and future, are parked with code `endpoint_disabled` as they fall due. */
  disable(id: string, scope?: TenantScope): Promise<Endpoint>;
  /** @example const { released } = await hooks.endpoints.enable(id, { release: true, rate: 50 }); */
  enable(id: string, options?: EnableOptions): Promise<Endpoint & { released: number }>;
  /** Its waiting deliveries are parked with code `endpoint_deleted` as they fall due. */
  delete(id: string, scope?: TenantScope): Promise<void>;
  /**
   * During the overlap every request carries a signature by each secret, so the receiver can switch at any time.
   * `'github'` and a plain HMAC header have room for one, which is the new secret's at once.
   *
   * @example const { secret } = await hooks.endpoints.rotateSecret(id, { overlap: '1h' });
   */
  rotateSecret(id: string, options?: RotateOptions): Promise<Endpoint & { secret: string }>;
  /** Reveals the current secret. */
  secret(id: string, scope?: TenantScope): Promise<string>;
  /**
   * Adds one `webhook.ping` delivery with one attempt. It goes out whatever the endpoint's patterns, state, backlog, pause or breaker.
   *
   * @example const { answer } = await hooks.endpoints.ping(id, { wait: '35s' });
   */
  ping(id: string, options?: PingOptions): Promise<Pinged>;
}
