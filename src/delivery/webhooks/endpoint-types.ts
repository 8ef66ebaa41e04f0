import type { Duration } from '../../model/duration.ts';
import type { TenantScope } from '../../model/filter.ts';
import type { LaneLimits, Rate } from '../../model/limits.ts';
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
  /** `whsec_` and 24 to 64 bytes in base64. Default: a new one. */
  secret?: string;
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
  /** Who did it, for each released delivery's `actions`. */
  by?: string;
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
   * Refuses a bad URL, header or secret. The answer has the secret, for the receiver.
   *
   * @example const { id, secret } = await hooks.endpoints.create({ url, events: ['invoice.*'], tenant: 'acme' });
   */
  create(endpoint: NewEndpoint): Promise<Endpoint & { secret: string }>;
  get(id: string, scope?: TenantScope): Promise<Endpoint | undefined>;
  /** One tenant's after another's, each oldest first. */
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
   *
   * @example const { secret } = await hooks.endpoints.rotateSecret(id, { overlap: '1h' });
   */
  rotateSecret(id: string, options?: RotateOptions): Promise<Endpoint & { secret: string }>;
  /** Reveals the current secret. */
  secret(id: string, scope?: TenantScope): Promise<string>;
  /** Adds one `webhook.ping` delivery, whatever the endpoint's patterns, with one attempt and ahead of its backlog. */
  ping(id: string, scope?: TenantScope): Promise<{ id: string; deliveries: [string] }>;
}
