import { z } from 'zod';
import type { Path } from '../../client/internals.ts';
import type { Duration } from '../../model/duration.ts';
import { type TenantScope, tenantScope } from '../../model/filter.ts';
import { check, label, options, positiveDuration, time } from '../../model/options.ts';
import { batches } from './batches.ts';
import type { Item } from './channel.ts';
import { clearItems, type Dated, findItem, removeItems, type StoredItem } from './inbox-items.ts';
import type { Outbox } from './outbox.ts';
import { recipientId } from './recipient.ts';
import { type Paging, pageOf, paging, type Scope, scope, shelfOf } from './scope.ts';

export interface InboxItem extends Item {
  read: boolean;
  /** When it reached the inbox. A delay, a digest or quiet hours put this well after `createdAt`. */
  receivedAt: Date;
  /** For a digest, oldest first. */
  items?: Item[];
}

/** What the `inbox()` channel has delivered. Items stay until they are removed. */
export interface Inbox {
  /** The latest to arrive comes first. */
  list(recipient: string, options?: Paging & { unread?: boolean }): Promise<{ items: InboxItem[]; cursor?: string }>;
  unreadCount(recipient: string, scope?: Scope): Promise<number>;
  /** Answers whether there is such an item. */
  markRead(recipient: string, id: string, scope?: Scope): Promise<boolean>;
  /** Answers with how many were unread. */
  markAllRead(recipient: string, scope?: Scope): Promise<number>;
  /** Answers whether there was such an item. */
  remove(recipient: string, id: string, scope?: Scope): Promise<boolean>;
  /** Removes every item, or those received before a time, and answers with how many. */
  clear(recipient: string, options?: Scope & { before?: Date }): Promise<number>;
  /**
   * Removes old items, read or not, from every inbox, and answers with how many. With no `tenant`, it covers all tenants.
   *
   * @example await notify.inbox.prune({ olderThan: '90d' });
   */
  prune(options: TenantScope & { olderThan: Duration }): Promise<number>;
}

const listOptions = options({ ...paging, unread: z.boolean().optional() });
const clearOptions = options({ ...scope, before: time.optional() });
const pruneOptions = options({ ...tenantScope.shape, olderThan: positiveDuration });

export function openInbox({ records, services }: Outbox): Inbox {
  const { inbox, unread } = records;
  const boxOf = (recipient: string, given: Scope | undefined, verb: string) => [
    shelfOf(given, `inbox.${verb}`),
    check(recipientId, recipient, `inbox.${verb}: the recipient`),
  ];
  const find = (recipient: string, id: string, given: Scope | undefined, verb: string) =>
    findItem(records, boxOf(recipient, given, verb), check(label, id, `inbox.${verb}: the id`));
  return {
    async list(recipient, given = {}) {
      const { tenant, limit, cursor: after, unread: onlyUnread } = check(listOptions, given, 'inbox.list');
      const box = boxOf(recipient, { tenant }, 'list');
      if (onlyUnread) {
        const { values, cursor } = await pageOf(unread.scan(box, { after, reverse: true }), limit);
        const found = await inbox.getMany(values.map((position) => [...box, position]));
        return { items: found.flatMap((record) => (record ? toItem(record.value, false) : [])), cursor };
      }
      const { values, cursor } = await pageOf(inbox.scan(box, { after, reverse: true }), limit);
      const marks = await unread.getMany(values.map(({ path }) => path));
      return { items: values.map((stored, at) => toItem(stored, !marks[at])), cursor };
    },
    async unreadCount(recipient, given) {
      let count = 0;
      for await (const _ of unread.scan(boxOf(recipient, given, 'unreadCount'))) count += 1;
      return count;
    },
    async markRead(recipient, id, given) {
      const item = await find(recipient, id, given, 'markRead');
      if (item) await unread.put(item.path, null);
      return item !== undefined;
    },
    markAllRead: async (recipient, given) => unmarkAll(records, boxOf(recipient, given, 'markAllRead')),
    async remove(recipient, id, given) {
      const item = await find(recipient, id, given, 'remove');
      if (item) await removeItems(records, [item]);
      return item !== undefined;
    },
    async clear(recipient, given = {}) {
      const { tenant, before } = check(clearOptions, given, 'inbox.clear');
      return clearItems(records, boxOf(recipient, { tenant }, 'clear'), before);
    },
    async prune(given) {
      const { tenant, olderThan } = check(pruneOptions, given ?? {}, 'inbox.prune');
      return clearItems(records, tenant === undefined ? [] : [tenant], services.now() - olderThan);
    },
  };
}

async function unmarkAll({ unread }: Outbox['records'], box: Path): Promise<number> {
  let count = 0;
  // Newest first, so that what arrives meanwhile stays unread.
  for await (const some of batches(unread.scan(box, { reverse: true }))) {
    await unread.putMany(some.map(({ value: position }) => ({ path: [...box, position], value: null })));
    count += some.length;
  }
  return count;
}

function toItem({ items, path: _, receivedAt, ...stored }: StoredItem, read: boolean): InboxItem {
  const dated = (one: Dated<Item>) => ({ ...one, createdAt: new Date(one.createdAt) });
  return { ...dated(stored), receivedAt: new Date(receivedAt), read, ...(items && { items: items.map(dated) }) };
}
