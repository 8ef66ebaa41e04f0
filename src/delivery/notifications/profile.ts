import { blockPath, type StoredBlock } from './blocked-address.ts';
import type { Channel } from './channel.ts';
import { marksOf } from './erased.ts';
import type { Outbox } from './outbox.ts';
import type { Addressee, Recipient } from './recipient.ts';
import { type Rule, settingOf } from './rules.ts';

/** All that is known of one recipient when a delivery is made or sent. */
export class Profile {
  readonly recipient: Recipient;
  /** The addresses that were given inline in place of other, stored ones. */
  readonly otherAddresses: string[];
  own: readonly Rule[] = [];
  defaults: readonly Rule[] = [];
  /** The id of the latest erasure of the recipient or the tenant, or ''. */
  erasure = '';
  /** On one of the addresses that were asked about. */
  block: StoredBlock | undefined;

  constructor(given: Recipient, stored?: Recipient) {
    this.recipient = { ...stored, ...given };
    this.otherAddresses = (['email', 'phone'] as const).flatMap((field) =>
      stored?.[field] && given[field] !== stored[field] ? (given[field] ?? []) : [],
    );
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

export interface Wanted extends Pick<Channel, 'addresses'> {
  tenant: string | undefined;
  addressee: Addressee;
}

/** Two reads, however many are wanted. A call that is being made now comes after every erasure, and need not ask for those. */
export async function readProfiles(
  { records, services }: Outbox,
  wanted: readonly Wanted[],
  { tx, erasures }: { tx?: unknown; erasures: boolean },
): Promise<Map<Wanted, Profile>> {
  const people = wanted.map(({ tenant = '', addressee }) => [tenant, addressee.id] as const);
  const marks = marksOf(services, erasures ? people : []);
  const [stored, found] = await records.recipients.getWith(people, services.erasures.records, marks.paths, { tx });
  const profiles = new Map(
    wanted.map((one, at) => [
      one,
      new Profile({ ...one.addressee, ...(one.tenant && { tenant: one.tenant }) }, stored[at]),
    ]),
  );

  const tenants = [...new Set(people.map(([tenant]) => tenant))];
  const asked = [...profiles].flatMap(([{ tenant = '', addresses = [] }, profile]) =>
    addresses
      .flatMap((field) => profile.recipient[field] ?? [])
      .flatMap((address) => [...new Set([tenant, ''])].map((owner) => ({ profile, path: blockPath(owner, address) }))),
  );
  const [rules, blocks] = await records.preferences.getWith(
    [...people, ...tenants.map((tenant) => [tenant, ''])],
    records.blocked,
    asked.map(({ path }) => path),
    { tx },
  );
  const defaults = new Map(tenants.map((tenant, at) => [tenant, rules[people.length + at]]));
  const latest = marks.latest(found);
  for (const [at, [{ tenant = '' }, profile]] of [...profiles].entries()) {
    profile.own = rules[at] ?? [];
    profile.defaults = defaults.get(tenant) ?? [];
    profile.erasure = latest[at] ?? '';
  }
  for (const [at, { profile }] of asked.entries()) profile.block ??= blocks[at];
  return profiles;
}
