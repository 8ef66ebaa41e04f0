import { check, options } from '../../model/options.ts';
import { deliveryOptions } from '../delivery-options.ts';
import { batches } from './batches.ts';
import { clearItems } from './inbox-items.ts';
import type { Outbox } from './outbox.ts';
import { details, type Recipient, recipientId } from './recipient.ts';
import { type Paging, pageOf, paging, type Scope, scope, shelfOf } from './scope.ts';
import { endSubscriptions } from './subscriptions.ts';

export interface Recipients {
  /**
   * Stores a recipient in place of any with its id and tenant. Deliveries read it when they run.
   *
   * @example await notify.recipients.set({ id: 'ada', email: 'ada@example.com', timeZone: 'Europe/London' });
   */
  set(recipient: Recipient, options?: { tx?: unknown }): Promise<Recipient>;
  /** Validates every recipient before it writes any. */
  setMany(recipients: readonly Recipient[], options?: { tx?: unknown }): Promise<void>;
  get(id: string, scope?: Scope): Promise<Recipient | undefined>;
  list(options?: Paging): Promise<{ recipients: Recipient[]; cursor?: string }>;
  /** Deletes the recipient with its preferences, subscriptions and inbox. Answers whether it was stored. */
  delete(id: string, scope?: Scope): Promise<boolean>;
}

const recipient = options({ id: recipientId, ...scope, ...details });
const writeOptions = options({ tx: deliveryOptions.tx });
const listOptions = options(paging);

export function openRecipients(outbox: Outbox): Recipients {
  const { recipients, preferences } = outbox.records;
  const pathOf = (id: string, given: Scope | undefined, subject: string) => [
    shelfOf(given, subject),
    check(recipientId, id, `${subject}: the id`),
  ];
  return {
    async set(given, settings = {}) {
      const value = check(recipient, given, 'recipients.set');
      await recipients.put([value.tenant ?? '', value.id], value, check(writeOptions, settings, 'recipients.set'));
      return JSON.parse(JSON.stringify(value));
    },
    async setMany(given, settings = {}) {
      const within = check(writeOptions, settings, 'recipients.setMany');
      const all = check(recipient.array(), given, 'recipients.setMany');
      const latest = new Map(all.map((value) => [`${value.tenant ?? ''}\n${value.id}`, value]));
      for await (const some of batches(latest.values())) {
        const writes = some.map((value) => ({ path: [value.tenant ?? '', value.id], value }));
        await recipients.putMany(writes, within);
      }
    },
    get: async (id, given) => (await recipients.get(pathOf(id, given, 'recipients.get')))?.value,
    async list(given = {}) {
      const { tenant = '', limit, cursor: after } = check(listOptions, given, 'recipients.list');
      const { values, cursor } = await pageOf(recipients.scan([tenant], { after }), limit);
      return { recipients: values, cursor };
    },
    async delete(id, given) {
      const path = pathOf(id, given, 'recipients.delete');
      const stored = await recipients.get(path);
      await endSubscriptions(outbox, given?.tenant ?? '', id);
      await clearItems(outbox.records, path);
      // The address goes before the opt-outs, so that no delivery finds the one without the other.
      await recipients.put(path, null);
      await preferences.put(path, null);
      return stored !== undefined;
    },
  };
}
