import type { Client } from '../../client/client.ts';
import { type Path, type Records, type Services, servicesOf } from '../../client/internals.ts';
import { newId } from '../../model/id.ts';
import { SharedCalls } from '../../runtime/shared-calls.ts';
import type { Worker } from '../../worker/worker.ts';
import { batches } from '../batches.ts';
import { type Dated, Expiry, timePart } from '../expiry.ts';

/** Where an event is filed: under its tenant, which is '' for none, in the order of publishing. */
export interface Place extends Dated {
  id: string;
  tenant: string;
}

export interface StoredEvent extends Place {
  type: string;
  body: string;
  /** When it falls due, if that was not at once. */
  runAt?: number;
}

export interface Range {
  since?: number;
  until?: number;
  reverse?: boolean;
  /** The `timePart` of the event to go on from. */
  after?: string;
}

interface Acceptance extends Place {
  endpoint: string;
}

type NewEvent = Omit<StoredEvent, 'name'>;

/** Sorts after the name of any event. */
const LAST_NAME = 'zz';
const READ_AT_ONCE = 50;

/** The kept events, two indexes of them, by id and by age, and which endpoints have accepted each. */
export class EventLog {
  readonly #services: Services;
  readonly #events: Records<StoredEvent>;
  readonly #ids: Records<Place>;
  readonly #ages: Expiry<Place>;
  readonly #acceptances: Records<Acceptance>;
  readonly #adds = new SharedCalls((_, events: NewEvent[]) => this.#add(events, undefined));
  readonly #accepts = new SharedCalls((_, acceptances: Acceptance[]) => this.#accept(acceptances));

  constructor(client: Client) {
    this.#services = servicesOf(client);
    this.#events = this.#services.records('events');
    this.#ids = this.#services.records('event-ids');
    this.#ages = new Expiry(client, 'event-ages');
    this.#acceptances = this.#services.records('acceptances');
  }

  /** The first event of an id stands, and is the answer. Concurrent calls share their writes. */
  async add(event: NewEvent, tx: unknown): Promise<StoredEvent> {
    // A worker of format 1 records no acceptance, and a replay would then send its deliveries again.
    await this.#services.requireFormat(tx);
    const stored = await (tx === undefined ? this.#adds.join('', event) : this.#add([event], tx));
    return stored.get(event.id) ?? { ...event, name: '' };
  }

  async get(id: string): Promise<StoredEvent | undefined> {
    const place = (await this.#ids.get([id]))?.value;
    return place && (await this.#events.get(pathOf(place)))?.value;
  }

  /** One tenant's events, or with `undefined` everyone's. */
  async *scan(tenant: string | undefined, range: Range): AsyncGenerator<StoredEvent> {
    if (tenant !== undefined) return yield* within(this.#events, [tenant], range);
    for await (const places of batches(within(this.#ages.records, [], range), READ_AT_ONCE)) {
      for (const record of await this.#events.getMany(places.map(pathOf))) if (record) yield record.value;
    }
  }

  accept(place: Place, endpoint: string): Promise<void> {
    return this.#accepts.join('', { ...place, endpoint });
  }

  async notAccepted<Event extends Place>(events: Event[], endpoint: string): Promise<Event[]> {
    if (events.length === 0) return events;
    const found = await this.#acceptances.getText(events.map((event) => [...pathOf(event), endpoint]));
    return events.filter((_, at) => !found[at]);
  }

  expireBeside(worker: Worker, keep: number): Worker {
    return this.#ages.runBeside(worker, keep, (places) => this.#expire(places));
  }

  async #add(events: NewEvent[], tx: unknown): Promise<Map<string, StoredEvent>> {
    const fresh = firstOfEach(events, ({ id }) => id).map((event) => ({ ...event, name: newId(event.at) }));
    const wanted = fresh.map(({ id, tenant, at, name }) => ({ id, tenant, at, name }));
    await this.#ages.add(wanted, tx);
    const won = await this.#ids.putMany(
      wanted.map((value) => ({ path: [value.id], value, version: 0 })),
      { tx },
    );
    const places = new Map(wanted.map((place) => [place.id, place]));
    const repeats = wanted.filter((_, at) => !won[at]);
    if (repeats.length > 0) {
      // The earlier one may have expired just now, and then this one takes its id.
      const earlier = await this.#ids.updateMany(
        repeats.map(({ id }) => [id]),
        (stored, at) => (stored ? undefined : repeats[at]),
        { tx },
      );
      for (const place of earlier) if (place) places.set(place.id, place);
      await this.#ages.remove(
        repeats.filter(({ id, name }) => places.get(id)?.name !== name),
        tx,
      );
    }
    // A repeat writes the event too, since the first call may have been killed before it did.
    const stored = fresh.map((event) => ({ ...event, ...places.get(event.id) }));
    const written = await this.#events.putMany(
      stored.map((value) => ({ path: pathOf(value), value, version: 0 })),
      { tx },
    );
    const taken = stored.filter((_, at) => !written[at]);
    const first = taken.length > 0 ? await this.#events.getMany(taken.map(pathOf), { tx }) : [];
    return new Map([...stored, ...first.flatMap((record) => record?.value ?? [])].map((event) => [event.id, event]));
  }

  /** Whoever deletes an event deletes its acceptances afterwards, so either that finds one or this finds the event gone. */
  async #accept(given: Acceptance[]): Promise<void> {
    const acceptances = firstOfEach(given, ({ name, endpoint }) => name + endpoint);
    await this.#acceptances.putMany(acceptances.map((value) => ({ path: acceptancePath(value), value })));
    const events = firstOfEach(acceptances, ({ name }) => name);
    const found = await this.#events.getText(events.map(pathOf));
    const gone = new Set(events.filter((_, at) => !found[at]).map(({ name }) => name));
    await this.#forget(acceptances.filter(({ name }) => gone.has(name)));
  }

  async #expire(places: Place[]): Promise<void> {
    await this.#ids.updateMany(
      places.map(({ id }) => [id]),
      (stored, at) => (stored?.name === places[at]?.name ? null : undefined),
    );
    await this.#events.putMany(places.map((place) => ({ path: pathOf(place), value: null })));
    for (const last of new Map(places.map((place) => [place.tenant, place])).values()) {
      for await (const some of batches(this.#acceptedUpTo(last))) await this.#forget(some);
    }
  }

  async *#acceptedUpTo(last: Place): AsyncGenerator<Acceptance> {
    for await (const { value } of this.#acceptances.scan([last.tenant])) {
      if (timePart(value) > timePart(last)) return;
      yield value;
    }
  }

  async #forget(acceptances: Acceptance[]): Promise<void> {
    await this.#acceptances.putMany(acceptances.map((one) => ({ path: acceptancePath(one), value: null })));
  }
}

function pathOf(place: Place): Path {
  return [place.tenant, timePart(place)];
}

function acceptancePath(acceptance: Acceptance): Path {
  return [...pathOf(acceptance), acceptance.endpoint];
}

function firstOfEach<Value>(values: Value[], keyOf: (value: Value) => string): Value[] {
  const seen = new Set<string>();
  return values.filter((value) => !seen.has(keyOf(value)) && seen.add(keyOf(value)));
}

async function* within<Value extends Dated>(records: Records<Value>, prefix: Path, range: Range) {
  const { since = 0, until = Number.MAX_SAFE_INTEGER, reverse } = range;
  const edge = timePart(reverse ? { at: until, name: LAST_NAME } : { at: since, name: '' });
  const after = records.cursorAt([...prefix, range.after ?? edge]);
  for await (const { value } of records.scan(prefix, { after, reverse })) {
    if (reverse ? value.at < since : value.at > until) return;
    if (value.at >= since && value.at <= until) yield value;
  }
}
