import { z } from 'zod';
import type { Path } from '../../client/internals.ts';
import { fits, MAX_DATA_BYTES } from '../../model/json.ts';
import { check, label, options, time } from '../../model/options.ts';
import { clipped } from '../../model/text.ts';
import { batches } from './batches.ts';
import type { Item, Message } from './channel.ts';
import type { Outbox } from './outbox.ts';
import { recipientId } from './recipient.ts';
import { type Paging, pageOf, paging, type Scope, scope, shelfOf } from './scope.ts';

export interface InboxItem extends Item {
  read: boolean;
  /** For a digest, oldest first. */
  items?: Item[];
}

/** What the `inbox()` channel has delivered. Items stay until they are removed. */
export interface Inbox {
  /** Newest first. */
  list(recipient: string, options?: Paging & { unread?: boolean }): Promise<{ items: InboxItem[]; cursor?: string }>;
  unreadCount(recipient: string, scope?: Scope): Promise<number>;
  /** Answers whether there is such an item. */
  markRead(recipient: string, id: string, scope?: Scope): Promise<boolean>;
  /** Answers with how many were unread. */
  markAllRead(recipient: string, scope?: Scope): Promise<number>;
  /** Answers whether there was such an item. */
  remove(recipient: string, id: string, scope?: Scope): Promise<boolean>;
  /** Removes every item, or those created before a time, and answers with how many. */
  clear(recipient: string, options?: Scope & { before?: Date }): Promise<number>;
}

type Dated<Value> = Omit<Value, 'createdAt'> & { createdAt: number };
export type StoredItem = Dated<Item> & { items?: Dated<Item>[] };
type Shelves = Pick<Outbox, 'records'>;

const listOptions = options({ ...paging, unread: z.boolean().optional() });
const clearOptions = options({ ...scope, before: time.optional() });

export function openInbox(outbox: Shelves): Inbox {
  const { inbox, unread } = outbox.records;
  const boxOf = (recipient: string, given: Scope | undefined, verb: string) => [
    shelfOf(given, `inbox.${verb}`),
    check(recipientId, recipient, `inbox.${verb}: the recipient`),
  ];
  const pathOf = (recipient: string, id: string, given: Scope | undefined, verb: string) => [
    ...boxOf(recipient, given, verb),
    check(label, id, `inbox.${verb}: the id`),
  ];
  return {
    async list(recipient, given = {}) {
      const { tenant, limit, cursor: after, unread: onlyUnread } = check(listOptions, given, 'inbox.list');
      const box = boxOf(recipient, { tenant }, 'list');
      if (onlyUnread) {
        const { values, cursor } = await pageOf(unread.scan(box, { after, reverse: true }), limit);
        const found = await inbox.getMany(values.map((id) => [...box, id]));
        return { items: found.flatMap((record) => (record ? toItem(record.value, false) : [])), cursor };
      }
      const { values, cursor } = await pageOf(inbox.scan(box, { after, reverse: true }), limit);
      const marks = await unread.getMany(values.map(({ id }) => [...box, id]));
      return { items: values.map((stored, at) => toItem(stored, !marks[at])), cursor };
    },
    async unreadCount(recipient, given) {
      let count = 0;
      for await (const _ of unread.scan(boxOf(recipient, given, 'unreadCount'))) count += 1;
      return count;
    },
    async markRead(recipient, id, given) {
      const path = pathOf(recipient, id, given, 'markRead');
      return (await inbox.get(path)) !== undefined && unread.put(path, null);
    },
    markAllRead: async (recipient, given) => unmarkAll(outbox, boxOf(recipient, given, 'markAllRead')),
    async remove(recipient, id, given) {
      const path = pathOf(recipient, id, given, 'remove');
      return (await inbox.get(path)) !== undefined && (await unread.put(path, null)) && inbox.put(path, null);
    },
    async clear(recipient, given = {}) {
      const { tenant, before } = check(clearOptions, given, 'inbox.clear');
      return clearInbox(outbox, boxOf(recipient, { tenant }, 'clear'), before);
    },
  };
}

/** A repeat finds the item and leaves it, read or not. The mark goes first, so that a crash leaves no item born read. */
export async function saveItem({ records: { inbox, unread } }: Shelves, message: Message): Promise<void> {
  const path = [message.recipient.tenant ?? '', message.recipient.id, message.id];
  if (await inbox.get(path)) return;
  await unread.put(path, message.id);
  await inbox.put(path, toStored(message), { version: 0 });
}

export async function clearInbox({ records }: Shelves, box: Path, before = Number.POSITIVE_INFINITY): Promise<number> {
  let count = 0;
  for await (const some of batches(records.inbox.scan(box), 100)) {
    const writes = some.flatMap(({ value }) =>
      value.createdAt < before ? { path: [...box, value.id], value: null } : [],
    );
    await records.unread.putMany(writes);
    await records.inbox.putMany(writes);
    count += writes.length;
  }
  return count;
}

async function unmarkAll({ records: { unread } }: Shelves, box: Path): Promise<number> {
  let count = 0;
  // Newest first, so that what arrives meanwhile stays unread.
  for await (const some of batches(unread.scan(box, { reverse: true }))) {
    await unread.putMany(some.map(({ value: id }) => ({ path: [...box, id], value: null })));
    count += some.length;
  }
  return count;
}

function toStored({ recipient: _, unsubscribeUrl: __, items, ...item }: Message): StoredItem {
  const dated = (one: Item) => ({ ...one, createdAt: one.createdAt.getTime() });
  const whole = { ...dated(item), items: items?.map(dated) };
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
  return { ...brief(item, 10_000), items: items?.map((one) => brief(one, room / 2)) };
}

function toItem({ items, ...stored }: StoredItem, read: boolean): InboxItem {
  const dated = (one: Dated<Item>) => ({ ...one, createdAt: new Date(one.createdAt) });
  return { ...dated(stored), read, ...(items && { items: items.map(dated) }) };
}
