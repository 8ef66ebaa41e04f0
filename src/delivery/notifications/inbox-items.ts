// How inbox items are written and removed. Each step is ordered so that a crash after it does no harm.
import type { Path } from '../../client/internals.ts';
import { newId } from '../../model/id.ts';
import { fits, MAX_DATA_BYTES } from '../../model/json.ts';
import { clipped } from '../../model/text.ts';
import { batches } from './batches.ts';
import type { Item, Message } from './channel.ts';
import type { Outbox } from './outbox.ts';

export type Dated<Value> = Omit<Value, 'createdAt'> & { createdAt: number };

interface Placement {
  /** The record's own path: the tenant, the recipient, and a position that sorts by arrival. */
  path: Path;
  receivedAt: number;
}

export type StoredItem = Dated<Item> & Placement & { items?: Dated<Item>[] };

type Shelves = Outbox['records'];

/** Items that arrive within this long of their send stay in the order sent, however the workers race. */
const PROMPT = 60_000;

/** A repeat finds the item and leaves it, read or not. The mark goes first, so that a crash leaves no item born read. */
export async function saveItem({ inbox, unread, positions }: Shelves, message: Message, now: number): Promise<void> {
  const { id, recipient, items, createdAt } = message;
  const box = [recipient.tenant ?? '', recipient.id];
  const offered = items || now - createdAt.getTime() > PROMPT ? newId(now) : id;
  const first = await positions.put([...box, id], offered, { version: 0 });
  const position = (first ? offered : await positions.update([...box, id], (taken) => taken ?? offered)) ?? offered;
  const path = [...box, position];
  if (!first && (await inbox.get(path))) return;
  await unread.put(path, position);
  await inbox.put(path, toStored(message, { path, receivedAt: now }), { version: 0 });
}

export async function findItem({ inbox, positions }: Shelves, box: Path, id: string): Promise<StoredItem | undefined> {
  const position = await positions.get([...box, id]);
  return position && (await inbox.get([...box, position.value]))?.value;
}

export async function removeItems({ inbox, unread, positions }: Shelves, items: readonly StoredItem[]): Promise<void> {
  const writes = items.map(({ path }) => ({ path, value: null }));
  await unread.putMany(writes);
  await inbox.putMany(writes);
  await positions.putMany(items.map(({ path, id }) => ({ path: [...path.slice(0, -1), id], value: null })));
}

/** `prefix` is one inbox, one tenant's or all of them. Answers with how many items went. */
export async function clearItems(records: Shelves, prefix: Path, before = Number.POSITIVE_INFINITY): Promise<number> {
  let count = 0;
  for await (const some of batches(records.inbox.scan(prefix), 100)) {
    const old = some.flatMap(({ value }) => (value.receivedAt < before ? value : []));
    if (old.length > 0) await removeItems(records, old);
    count += old.length;
  }
  return count;
}

function toStored({ recipient: _, unsubscribeUrl: __, items, ...item }: Message, placement: Placement): StoredItem {
  const dated = (one: Item) => ({ ...one, createdAt: one.createdAt.getTime() });
  const whole = { ...dated(item), ...placement, items: items?.map(dated) };
  if (fits(JSON.stringify(whole), MAX_DATA_BYTES)) return whole;
  // A character takes at most six bytes, so these lengths fit a digest of any size.
  const room = Math.floor(20_000 / (items?.length ?? 1));
  const brief = (one: Item, most: number) => ({
    ...dated(one),
    title: clipped(one.title, most),
    body: clipped(one.body, most),
    html: undefined,
    data: undefined,
  });
  return { ...brief(item, 10_000), ...placement, items: items?.map((one) => brief(one, room / 2)) };
}
