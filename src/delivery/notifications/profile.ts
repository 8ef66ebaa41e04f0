import type { Outbox } from './outbox.ts';
import type { Addressee, Recipient } from './recipient.ts';
import { type Rule, settingOf } from './rules.ts';

/** All that is known of one recipient when a delivery is made or sent. */
export class Profile {
  readonly recipient: Recipient;
  readonly own: readonly Rule[];
  readonly defaults: readonly Rule[];

  constructor(recipient: Recipient, own: readonly Rule[] = [], defaults: readonly Rule[] = []) {
    this.recipient = recipient;
    this.own = own;
    this.defaults = defaults;
  }

  get timeZone(): string {
    return this.recipient.timeZone ?? 'UTC';
  }

  /** The recipient's word, else the sender's, else the tenant's. */
  setting<Name extends 'enabled' | 'digest' | 'quietHours'>(
    name: Name,
    topic: string,
    channel: string,
    senders?: Rule[Name],
  ) {
    return settingOf(this.own, name, topic, channel) ?? senders ?? settingOf(this.defaults, name, topic, channel);
  }
}

export interface Wanted {
  tenant: string | undefined;
  addressee: Addressee;
}

/** Two reads, however many are wanted. */
export async function readProfiles({ records }: Outbox, wanted: readonly Wanted[], tx?: unknown) {
  const paths = wanted.map(({ tenant = '', addressee }) => [tenant, addressee.id]);
  const tenants = [...new Set(wanted.map(({ tenant = '' }) => tenant))];
  const stored = await records.recipients.getMany(paths, { tx });
  const rules = await records.preferences.getMany([...paths, ...tenants.map((tenant) => [tenant, ''])], { tx });
  const defaults = new Map(tenants.map((tenant, at) => [tenant, rules[paths.length + at]?.value]));
  return new Map(
    wanted.map((one, at) => {
      const recipient = { ...stored[at]?.value, ...one.addressee, ...(one.tenant && { tenant: one.tenant }) };
      return [one, new Profile(recipient, rules[at]?.value, defaults.get(one.tenant ?? ''))];
    }),
  );
}
