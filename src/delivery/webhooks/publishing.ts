import { z } from 'zod';
import { invalid } from '../../model/errors.ts';
import { newId } from '../../model/id.ts';
import { encodeJson, MAX_DATA_BYTES } from '../../model/json.ts';
import { check, options, time } from '../../model/options.ts';
import { stableId } from '../../model/stable-id.ts';
import { deliveryOptions } from '../delivery-options.ts';
import { matches, topic } from '../pattern.ts';
import { SharedCalls } from '../shared-calls.ts';
import type { Outbox } from './outbox.ts';
import { type StoredEndpoint, shelfOf } from './stored-endpoint.ts';
import type { EventDelivery, Published, PublishOptions } from './types.ts';

type Subscriber = Pick<StoredEndpoint, 'id' | 'events'>;

const publishOptions = options({
  type: topic,
  data: z.unknown().optional(),
  json: z.string({ error: 'must be JSON text. For a value, use data' }).optional(),
  timestamp: time.optional(),
  ...deliveryOptions,
});

/** Each delivery has its own copy of the body, so a wide fan-out is written in parts of about this many characters. */
const PART = 8 * 1024 * 1024;

export class Publisher {
  readonly #outbox: Outbox;
  readonly #namespace: string;
  readonly #scans = new SharedCalls((tenant) => this.#subscribers(tenant));

  constructor(outbox: Outbox, namespace: string) {
    this.#outbox = outbox;
    this.#namespace = namespace;
  }

  async publish(given: PublishOptions): Promise<Published> {
    const { type, data, json, timestamp, idempotencyKey, tx, ...rest } = check(publishOptions, given, 'publish');
    if (data !== undefined && json !== undefined) throw invalid('publish takes data or json, not both.');
    const { deliveries: queue, services } = this.#outbox;
    const now = services.now();
    const text = json ?? encodeJson(data === undefined ? {} : data, 'data');
    const event = eventOf(type, timestamp ?? now, text);
    if (json !== undefined) checkJson(json);

    const tenant = rest.tenant ?? '';
    const id = `msg_${idempotencyKey === undefined ? newId(now) : stableId(this.#namespace, tenant, idempotencyKey)}`;
    const subscribers = await (tx === undefined ? this.#scans.join(tenant) : this.#subscribers(tenant, tx));
    const jobs = subscribers
      .filter(({ events }) => events.some((pattern) => matches(pattern, type)))
      .map(({ id: key }) => ({
        data: event,
        key,
        group: id,
        idempotencyKey: idempotencyKey && `${id}:${key}`,
        ...rest,
      }));

    const deliveries: string[] = [];
    const step = Math.ceil(PART / event.body.length);
    for (let at = 0; at < jobs.length; at += step) {
      for (const added of await queue.addMany(jobs.slice(at, at + step), { tx })) deliveries.push(added.id);
    }
    return { id, deliveries };
  }

  async #subscribers(tenant: string, tx?: unknown): Promise<Subscriber[]> {
    const found: Subscriber[] = [];
    for await (const { value } of this.#outbox.endpoints.scan([shelfOf(tenant)], { tx })) {
      if ((value.tenant ?? '') === tenant) found.push({ id: value.id, events: value.events });
    }
    return found;
  }
}

export async function ping({ deliveries, services }: Outbox, { id: key, tenant }: StoredEndpoint) {
  const now = services.now();
  const id = `msg_${newId(now)}`;
  const event = eventOf('webhook.ping', now, JSON.stringify({ endpoint: key }));
  const added = await deliveries.add(event, { tenant, key, group: id, priority: 100, maxAttempts: 1 });
  return { id, deliveries: [added.id] satisfies [string] };
}

function eventOf(type: string, at: number, data: string): EventDelivery {
  const body = `{"type":${JSON.stringify(type)},"timestamp":"${new Date(at).toISOString()}","data":${data}}`;
  const event = { type, body };
  // Whether an event is too large must not depend on whether anyone subscribes to it.
  // A stored character takes at most six bytes.
  if (body.length * 6 > MAX_DATA_BYTES) encodeJson(event, 'The event');
  return event;
}

/** Text that is not one whole value could add fields to the body. */
function checkJson(text: string): void {
  try {
    JSON.parse(text);
  } catch {
    throw invalid('publish: json is not valid JSON text.');
  }
  if (!text.isWellFormed()) throw invalid('publish: json has a lone surrogate, which UTF-8 cannot hold. Escape it.');
}
