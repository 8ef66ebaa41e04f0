import { Snooze, Suppressed, Undeliverable } from '../../model/verdict.ts';
import type { Job } from '../../model/view.ts';
import type { ActiveJob } from '../../worker/handler.ts';
import { snoozeOnOutage } from '../outage.ts';
import { matches } from '../pattern.ts';
import { SharedCalls } from '../shared-calls.ts';
import { quietUntil } from './calendar.ts';
import type { Channel } from './channel.ts';
import { ChannelSlots } from './channel-slots.ts';
import { Composer } from './composer.ts';
import type { Delivery } from './delivery.ts';
import type { HandOver } from './hand-over.ts';
import type { Outbox } from './outbox.ts';
import { Profile, readProfiles, type Wanted } from './profile.ts';
import type { Addressee } from './recipient.ts';
import type { UnsubscribeLinks } from './unsubscribe-links.ts';

export const tagOf = (channel: string) => `channel:${channel}`;

/** The handler of the `notifications` queue. Every run reads its recipient afresh, and runs that start together share the read. */
export class Courier {
  readonly #outbox: Outbox;
  readonly #links: UnsubscribeLinks;
  readonly #handOver: HandOver;
  readonly #composer: Composer;
  readonly #channels: Map<string, { channel: Channel; slots: ChannelSlots }>;
  readonly #profiles = new SharedCalls((_, wanted: Wanted[]) => readProfiles(this.#outbox, wanted));

  constructor(outbox: Outbox, links: UnsubscribeLinks, handOver: HandOver, share: number) {
    this.#outbox = outbox;
    this.#links = links;
    this.#handOver = handOver;
    this.#composer = new Composer(outbox);
    this.#channels = new Map(
      [...outbox.channels].map(([name, channel]) => [name, { channel, slots: new ChannelSlots(share) }]),
    );
  }

  async deliver(job: ActiveJob<Delivery>): Promise<unknown> {
    const { key: name = '', signal, note, attempt } = job;
    const registered = this.#channels.get(name);
    // The worker that has the channel may also have other mandatory topics, so it is the one to judge.
    if (!registered) await this.#handOver.ifAnotherHas(tagOf(name));

    const profile = await this.#profileOf(job).catch(snoozeOnOutage);
    const members = this.#wanted(job, profile, name);
    if (!registered) {
      const message = `No live worker has the channel '${name}'. Register it, then release its deliveries`;
      throw new Undeliverable(message, { code: 'channel_not_registered' });
    }
    this.#respectQuietHours(members, profile, name);

    const { channel, slots } = registered;
    const { recipient } = profile;
    const optional = members.map(({ data }) => data.topic).filter((topic) => !this.#isMandatory(topic));
    const unsubscribeUrl = await this.#links.urlFor(recipient, name, optional).catch(snoozeOnOutage);
    const message = await this.#composer
      .compose({ members, digestId: job.bundle?.id, recipient, unsubscribeUrl, name, channel })
      .catch(snoozeOnOutage);
    return slots.within(signal, async () => {
      if (signal.aborted) note({ sent: 'no' });
      signal.throwIfAborted();
      return channel.send(message, { client: this.#outbox.client, signal, note, attempt });
    });
  }

  async #profileOf({ tenant, data, bundle }: ActiveJob<Delivery>): Promise<Profile> {
    // An address that only an earlier item of a digest gave still counts.
    const addressee: Addressee = Object.assign(
      {},
      ...(bundle?.jobs ?? []).map((one) => one.data.recipient),
      data.recipient,
    );
    const wanted = { tenant, addressee };
    return (await this.#profiles.join('', wanted)).get(wanted) ?? new Profile(addressee);
  }

  /** The deliveries of this run that the recipient has not opted out of. */
  #wanted(job: ActiveJob<Delivery>, profile: Profile, channel: string): Job<Delivery>[] {
    const optedOut = () => new Suppressed('The recipient opted out', { code: 'opted_out' });
    const members: Job<Delivery>[] = [];
    for (const member of job.bundle?.jobs ?? [job]) {
      const { topic } = member.data;
      if (this.#isMandatory(topic) || profile.setting('enabled', topic, channel) !== false) members.push(member);
      else job.bundle?.leaveOut(member.id, optedOut());
    }
    if (members.length === 0) throw optedOut();
    return members;
  }

  #respectQuietHours(members: Job<Delivery>[], profile: Profile, channel: string): void {
    const now = this.#outbox.services.now();
    const ends = members
      .filter(({ data }) => data.severity !== 'critical')
      .map(({ data }) => quietUntil(profile.setting('quietHours', data.topic, channel), profile.timeZone, now));
    const wait = Math.max(now, ...ends) - now;
    if (wait > 0) throw new Snooze(wait, { reason: `It is the recipient's quiet hours`, code: 'quiet_hours' });
  }

  #isMandatory(topic: string): boolean {
    return this.#outbox.mandatory.some((pattern) => matches(pattern, topic));
  }
}
