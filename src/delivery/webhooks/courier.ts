import { z } from 'zod';
import { type Versioned, whenAborted } from '../../client/internals.ts';
import { TransientFailure, Undeliverable } from '../../model/verdict.ts';
import type { ActiveJob } from '../../worker/handler.ts';
import { call } from '../http/call.ts';
import type { Answered } from '../http/exchange.ts';
import { Sender } from '../http/sender.ts';
import { signedHeaders } from '../http/signing.ts';
import { snoozeOnOutage } from '../outage.ts';
import { SharedCalls } from '../shared-calls.ts';
import type { CallKeys } from './call-keys.ts';
import { type Destination, destinationOf } from './destination.ts';
import { applyEffects, retireLane } from './endpoint-effects.ts';
import { type Outbox, QUEUE } from './outbox.ts';
import { destinationOfCall } from './sending.ts';
import { type Observation, observed } from './standing.ts';
import { isEndpointId, pathOf, type StoredEndpoint, toEndpoint } from './stored-endpoint.ts';
import type { CallDelivery, Delivery } from './types.ts';
import { judge, saysGone, statusVerdicts, verdictOf } from './verdicts.ts';

const eventData = z.object({ body: z.string() });
const callData = z.object({
  url: z.string(),
  method: z.string(),
  body: z.string().optional(),
  encoding: z.literal('base64').optional(),
  verdicts: statusVerdicts.optional(),
  sealed: z.object({ under: z.string(), key: z.string(), text: z.string() }),
});

const MAX_OPENED = 10_000;

/** The handler of the `webhooks` queue. Every run reads its endpoint afresh, and runs that start together share the read. */
export class Courier {
  readonly #outbox: Outbox;
  readonly #callKeys: CallKeys;
  readonly #sender: Sender;
  readonly #opened = new Map<string, { version: number; destination: Destination }>();
  readonly #reads = new SharedCalls(async (_, ids: string[]) => {
    const found = await this.#outbox.endpoints.getMany(ids.map(pathOf)).catch(snoozeOnOutage);
    return new Map(ids.map((id, at) => [id, found[at]]));
  });
  readonly #recording = new SharedCalls((id, seen: Observation[]) => this.#record(id, seen));
  readonly #settling = new SharedCalls((id, [tenant]: string[]) => applyEffects(this.#outbox, { id, tenant }));
  readonly #retiring = new SharedCalls((id, [tenant]: string[]) => retireLane(this.#outbox, { id, tenant }));

  constructor(outbox: Outbox, callKeys: CallKeys) {
    this.#outbox = outbox;
    this.#callKeys = callKeys;
    this.#sender = new Sender(outbox.network);
    outbox.services.beforeClose(() => this.#sender.close());
  }

  /** Any job can be added to the queue, so nothing about its data is taken on trust. */
  deliver(job: ActiveJob<Delivery>): Promise<void> {
    const { key = '', group = '', data } = job;
    job.note({ sent: 'no' });
    if (isEndpointId(key) && /^[\w-]+$/.test(group)) {
      const event = eventData.safeParse(data).data;
      if (event) return this.#toEndpoint(job, key, group, event.body);
    }
    const direct = callData.safeParse(data).data;
    if (direct) return this.#toUrl(job, direct);
    throw new Undeliverable('This job was not made by publish or send. Remove it', { code: 'invalid_data' });
  }

  async #toUrl(job: ActiveJob, direct: CallDelivery): Promise<void> {
    const destination = await destinationOfCall(this.#callKeys, direct, job.tenant).catch(snoozeOnOutage);
    const body = Buffer.from(direct.body ?? '', direct.encoding);
    this.#conclude(await this.#request(job, destination, job.id, body), destination);
  }

  async #toEndpoint(job: ActiveJob, id: string, event: string, body: string): Promise<void> {
    const stored = (await this.#reads.join('', id)).get(id);
    if (!stored || stored.value.tenant !== job.tenant) {
      if (!stored) await this.#aside(id, this.#retiring.join(id, job.tenant));
      throw new Undeliverable(`Endpoint ${id} is deleted. Remove its deliveries`, { code: 'endpoint_deleted' });
    }
    const endpoint = stored.value;
    if (endpoint.unsettled) await this.#aside(id, this.#settling.join(id, job.tenant));
    if (endpoint.disabled) {
      const message = `Endpoint ${id} is disabled (${endpoint.disabled.reason}). Enable it, with release`;
      throw new Undeliverable(message, { code: 'endpoint_disabled' });
    }

    const destination = this.#open(stored);
    const answer = await this.#request(job, destination, event, Buffer.from(body)).catch(async (error) => {
      // A request that this side broke off says nothing about the receiver.
      if (error instanceof TransientFailure && !job.signal.aborted) await this.#observe(endpoint, 'failure');
      throw error;
    });
    await this.#observe(endpoint, resultOf(answer, destination));
    this.#conclude(answer, destination);
  }

  #request(job: ActiveJob, destination: Destination, id: string, body: Uint8Array): Promise<Answered> {
    const { origin, path, method, secrets } = destination;
    const { services, timeout } = this.#outbox;
    const now = services.now();
    const keys = destination.keys.filter(({ until }) => until > now).map(({ key }) => key);
    const signed = keys.length > 0 ? signedHeaders(keys, id, now, body) : { 'webhook-id': id };
    // Two spreads here would give every request's headers a shape of their own, which costs 3% of a delivery.
    const headers = Object.assign(signed, destination.headers);
    const signal = (listener: (reason: Error) => void) => whenAborted(job, listener);
    return call(this.#sender, { note: job.note, signal }, { origin, path, method, headers, body, timeout }, secrets);
  }

  #conclude(answer: Answered, { verdicts }: Destination): void {
    const { services, maxRetryAfter } = this.#outbox;
    const failure = judge(answer, { now: services.now(), maxRetryAfter, verdicts });
    if (failure) throw failure;
  }

  /** Decrypts once for each version of the record. */
  #open({ value, version }: Versioned<StoredEndpoint>): Destination {
    const known = this.#opened.get(value.id);
    if (known?.version === version) return known.destination;
    const destination = destinationOf(value, this.#outbox.keyring, this.#outbox.services.now());
    if (this.#opened.size >= MAX_OPENED) this.#opened.clear();
    this.#opened.set(value.id, { version, destination });
    return destination;
  }

  #observe(endpoint: StoredEndpoint, result: Observation['result']): Promise<void> | undefined {
    const { services, disableAfter } = this.#outbox;
    const seen = { result, era: endpoint.era, at: services.now() };
    return observed(endpoint, seen, disableAfter) && this.#aside(endpoint.id, this.#recording.join(endpoint.id, seen));
  }

  async #record(id: string, seen: Observation[]): Promise<void> {
    const { endpoints, disableAfter, onDisabled, services } = this.#outbox;
    let wasEnabled = false;
    const endpoint = await endpoints.update(pathOf(id), (stored) => {
      wasEnabled = stored !== undefined && !stored.disabled;
      const next = stored && seen.reduce((soFar, one) => observed(soFar, one, disableAfter) ?? soFar, stored);
      return next === stored ? undefined : next;
    });
    if (!wasEnabled || !endpoint?.disabled) return;
    const { tenant, disabled } = endpoint;
    services.logger.warn({ queue: QUEUE, endpoint: id, tenant, reason: disabled.reason }, 'An endpoint is disabled');
    await this.#aside(id, this.#settling.join(id, tenant));
    // Not awaited, since a slow hook would run the delivery into its timeout.
    (async () => onDisabled?.(toEndpoint(endpoint)))().catch((err) =>
      services.logger.error({ err, queue: QUEUE, endpoint: id }, 'onDisabled failed'),
    );
  }

  /** Bookkeeping that fails must not change a verdict. The endpoint's next run tries it again. */
  #aside(endpoint: string, work: Promise<void>): Promise<void> {
    const { logger } = this.#outbox.services;
    return work.catch((err) => logger.warn({ err, queue: QUEUE, endpoint }, `An endpoint's state was not saved`));
  }
}

function resultOf({ status }: Answered, { verdicts }: Destination): Observation['result'] {
  if (saysGone(status, verdicts)) return 'gone';
  const verdict = verdictOf(status, verdicts);
  return verdict === 'succeeded' || verdict === 'suppressed' ? 'success' : 'failure';
}
