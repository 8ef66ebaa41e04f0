import { z } from 'zod';
import type { Client } from '../../client/client.ts';
import { type Records, type Services, servicesOf } from '../../client/internals.ts';
import type { Queue } from '../../client/queue.ts';
import { callback, check, duration, options, positiveDuration } from '../../model/options.ts';
import { policyOptions } from '../../model/policy.ts';
import { encryptionKeyOption, type Keyring, keyringOf } from '../http/keyring.ts';
import { type NetworkOptions, networkOptions } from '../http/network.ts';
import type { StoredEndpoint } from './stored-endpoint.ts';
import type { Delivery, WebhooksOptions } from './types.ts';

/** What all the parts of one `webhooks()` share. Lengths are milliseconds. */
export interface Outbox extends Pick<WebhooksOptions, 'onDisabled'> {
  readonly services: Services;
  readonly endpoints: Records<StoredEndpoint>;
  readonly deliveries: Queue<Delivery>;
  /** The same queue, with the policy for a worker of this concurrency. */
  queueFor(concurrency: number): Queue<Delivery>;
  readonly keyring: Keyring;
  readonly network: NetworkOptions<number>;
  readonly timeout: number;
  readonly maxRetryAfter: number;
  readonly disableAfter: number | false;
}

export const QUEUE = 'webhooks';
export const CONCURRENCY = 100;

/** The example in the Standard Webhooks specification. */
const SCHEDULE = ['5s', '5m', '30m', '2h', '5h', '10h', '14h', '20h', '24h'];
const PER_ENDPOINT = 20;
const BREAKER = { failures: 5, cooldown: '30s' };
/** A run outlasts its request, so that the request's own evidence decides the verdict. */
const RUN_MARGIN = 5000;

const webhooksOptions = options({
  ...policyOptions.shape,
  ...networkOptions.shape,
  backoff: policyOptions.shape.backoff.unwrap().prefault(SCHEDULE),
  timeout: positiveDuration.refine((length) => length <= 86_400_000, 'may be at most a day').prefault('30s'),
  encryptionKey: encryptionKeyOption.optional(),
  maxRetryAfter: duration.prefault('1h'),
  disableAfter: z
    .union([z.literal(false), positiveDuration], { error: `must be a duration such as '5d', or false` })
    .prefault('5d'),
  onDisabled: callback<NonNullable<WebhooksOptions['onDisabled']>>().optional(),
});

export function openOutbox(client: Client, given: WebhooksOptions): Outbox {
  const services = servicesOf(client);
  const checked = check(webhooksOptions, given, 'webhooks');
  const { allow, connectTimeout, lookup, ca, encryptionKey, maxRetryAfter, disableAfter, onDisabled, ...policy } =
    checked;
  const queueFor = (concurrency: number) => {
    // One endpoint that hangs must leave slots for the others.
    const share = Math.min(PER_ENDPOINT, Math.max(1, Math.floor(concurrency / 2)));
    const { maxRunning = share, breaker = BREAKER, ...others } = policy.perLane ?? {};
    const perLane = { ...others, maxRunning, breaker };
    return client.queue<Delivery>(QUEUE, { ...policy, perLane, timeout: policy.timeout + RUN_MARGIN, delivery: true });
  };
  return {
    services,
    endpoints: services.records<StoredEndpoint>('endpoints'),
    deliveries: queueFor(CONCURRENCY),
    queueFor,
    keyring: keyringOf(encryptionKey),
    network: { allow, connectTimeout, lookup, ca },
    timeout: policy.timeout,
    maxRetryAfter,
    disableAfter,
    onDisabled,
  };
}
