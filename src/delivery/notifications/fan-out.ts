import type { Added } from '../../client/add-buffer.ts';
import type { JobToAdd } from '../../client/adding.ts';
import { stableId } from '../../model/stable-id.ts';
import { batches } from '../batches.ts';
import { within } from '../delivery-options.ts';
import { digestDue, quietUntil, type Timing } from './calendar.ts';
import { type Delivery, deliveryKey, type Order, QUEUE } from './delivery.ts';
import { marksOf, type Person } from './erased.ts';
import type { Outbox } from './outbox.ts';
import { type Profile, readProfiles } from './profile.ts';
import type { Addressee } from './recipient.ts';

const MAX_JOBS = 500;
const MAX_CHARACTERS = 2 * 1024 * 1024;

interface Source {
  tenant?: string;
  tx?: unknown;
  /** The id of the job that expands a selector. */
  audience?: string;
  beforeWrite?(): Promise<void>;
}

/**
 * Adds a delivery for each addressee and channel, a batch at a time, and yields each batch's answers. Every delivery has
 * an idempotency key, so someone whom two audiences share, or whom a second try reaches again, gets only one.
 */
export async function* fanOut(
  outbox: Outbox,
  order: Order,
  addressees: Iterable<Addressee> | AsyncIterable<Addressee>,
  { tenant, tx, audience, beforeWrite }: Source,
): AsyncGenerator<Added[]> {
  const { id, content, channels, later = [], priority, ttl, maxAttempts } = order;
  const conditional = later.flatMap(({ channel, unless }) => (unless ? channel : []));
  const plans = channels.map((channel) => {
    const { runAt = order.runAt, unless } = later.find((one) => one.channel === channel) ?? {};
    const awaitedBy = conditional.length > 0 && !unless ? conditional : undefined;
    return { channel, order: { ...order, runAt }, shared: { ...content, unless, awaitedBy, audience } };
  });
  const jobsAtOnce = Math.min(MAX_JOBS, MAX_CHARACTERS / JSON.stringify(content).length);
  for await (const some of batches(addressees, jobsAtOnce / channels.length)) {
    const wanted = some.map((addressee) => ({ tenant, addressee }));
    const found = await readProfiles(outbox, wanted, { tx, erasures: audience !== undefined });
    const profiles = [...found].filter(([, { erasure }]) => !audience || erasure < audience);
    const now = outbox.services.now();
    const jobs = profiles.flatMap(([{ addressee }, profile]) =>
      plans.map(
        ({ channel, order, shared }): JobToAdd<Delivery> => ({
          data: { recipient: addressee, ...shared },
          key: channel,
          group: id,
          idempotencyKey: deliveryKey(id, channel, addressee.id),
          priority,
          ttl,
          maxAttempts,
          ...timingOf(order, profile, channel, now),
        }),
      ),
    );
    await beforeWrite?.();
    const added = await outbox.deliveries.addMany(jobs, { tenant, ...within(tx) });
    const people = profiles.map(([{ addressee }]): Person => [tenant ?? '', addressee.id]);
    if (audience) await takeBackErased(outbox, { tenant: tenant ?? '', group: id }, people, audience);
    yield added;
  }
}

/** An erasure that crossed the write has missed these. */
async function takeBackErased(
  { services }: Outbox,
  notification: { tenant: string; group: string },
  people: Person[],
  audience: string,
): Promise<void> {
  const marks = marksOf(services, people);
  const latest = marks.latest((await services.erasures.records.getMany(marks.paths)).map((mark) => mark?.value));
  const erased = new Set(people.flatMap(([, id], at) => ((latest[at] ?? '') > audience ? id : [])));
  if (erased.size === 0) return;
  for await (const _ of services.eraseJobs(QUEUE, notification, ({ data }) =>
    erased.has(JSON.parse(data).recipient.id),
  ));
}

function timingOf(order: Order, profile: Profile, channel: string, now: number) {
  const { content, digest, runAt } = order;
  const { topic, severity, attachments } = content;
  const timing = severity !== 'critical' && !attachments && profile.setting('digest', topic, channel, digest?.timing);
  if (!timing) return { runAt: runAt === undefined ? undefined : new Date(runAt) };

  const due = digestDue(timing, profile.timeZone, Math.max(now, runAt ?? 0));
  return {
    bundle: `digest:${stableId(profile.recipient.id, channel, digest?.key ?? '', slotOf(order, timing, due), ...profile.otherAddresses)}`,
    // A claim fixes the members. Were a digest claimed and then held, a night's items would arrive as many digests.
    runAt: new Date(quietUntil(profile.setting('quietHours', topic, channel), profile.timeZone, due)),
  };
}

/** A bundle takes members that are not yet due, so those that must not go together get different names. */
function slotOf({ digest, runAt }: Order, { window }: Timing, due: number): string | number {
  if (!window) return due;
  // No item of one such stretch is due before the stretch has ended, so none goes before its time.
  if (runAt !== undefined) return `${window}/${Math.floor(runAt / window)}`;
  // With no key to tell them apart, one preference's short window would cut another's long one.
  return digest ? '' : `${window}`;
}
