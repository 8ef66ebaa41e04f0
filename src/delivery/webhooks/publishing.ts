import { z } from 'zod';
import { invalid } from '../../model/errors.ts';
import { newId } from '../../model/id.ts';
import { encodeJson, MAX_DATA_BYTES } from '../../model/json.ts';
import { check, options, time } from '../../model/options.ts';
import { stableId } from '../../model/stable-id.ts';
import { deliveryOptions, within } from '../delivery-options.ts';
import { topic } from '../pattern.ts';
import { enveloped } from './envelope.ts';
import type { Outbox } from './outbox.ts';
import type { Subscribers } from './subscribers.ts';
import type { EventDelivery, Published, PublishOptions } from './types.ts';

const publishOptions = options({
  type: topic,
  data: z.unknown().optional(),
  json: z.string({ error: 'must be JSON text. For a value, use data' }).optional(),
  timestamp: time.optional(),
  ...deliveryOptions,
});

/** Each delivery has its own copy of the body, so a wide fan-out is written in parts of about this many characters. */
const PART = 8 * 1024 * 1024;

/** At most what the log stores of an event beside its body. */
const PLACE_BYTES = 4096;

export class Publisher {
  readonly #outbox: Outbox;
  readonly #namespace: string;
  readonly #subscribers: Subscribers;

  constructor(outbox: Outbox, subscribers: Subscribers, namespace: string) {
    this.#subscribers = subscribers;
    this.#outbox = outbox;
    this.#namespace = namespace;
  }

  async publish(given: PublishOptions): Promise<Published> {
    const { type, data, json, timestamp, idempotencyKey, tx, ...rest } = check(publishOptions, given, 'publish');
    if (data !== undefined && json !== undefined) throw invalid('publish takes data or json, not both.');
    const { deliveries: queue, services, log, keepEvents } = this.#outbox;
    services.warnOfUndefinedTx(queue.name, given);
    const now = services.now();
    const text = json ?? encodeJson(data === undefined ? {} : data, 'data');
    let event = eventOf(type, timestamp ?? now, text);
    if (json !== undefined) checkJson(json);

    const tenant = rest.tenant ?? '';
    const id = `msg_${idempotencyKey === undefined ? newId(now) : stableId(this.#namespace, tenant, idempotencyKey)}`;
    if (keepEvents !== undefined) {
      if (rest.delay !== undefined && rest.runAt !== undefined)
        throw invalid('publish takes delay or runAt, not both.');
      const runAt = rest.delay === undefined ? rest.runAt && Number(rest.runAt) : now + rest.delay;
      const kept = { ...event, id, tenant, at: now, runAt };
      // The log adds a name, and a delivery its place in the log.
      if (event.body.length * 6 > MAX_DATA_BYTES - PLACE_BYTES) encodeJson(kept, 'The event', MAX_DATA_BYTES - 64);
      const first = await log.add(kept, tx);
      event = { type: first.type, body: first.body, kept: { at: first.at, name: first.name } };
    }
    const jobs = (await this.#subscribers.of(tenant, event.type, tx)).map((key) => ({
      data: event,
      key,
      group: id,
      idempotencyKey: idempotencyKey || event.kept ? deliveryKey(id, key) : undefined,
      ...rest,
    }));

    const deliveries: string[] = [];
    const step = Math.ceil(PART / event.body.length);
    for (let at = 0; at < jobs.length; at += step) {
      for (const added of await queue.addMany(jobs.slice(at, at + step), within(tx))) deliveries.push(added.id);
    }
    return { id, deliveries };
  }
}

export function deliveryKey(event: string, endpoint: string): string {
  return `${event}:${endpoint}`;
}

export function eventOf(type: string, at: number, data: string): EventDelivery {
  const body = enveloped(type, at, data);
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
