import type { JobToAdd } from '../../client/adding.ts';
import { stableId } from '../../model/stable-id.ts';
import { batches } from './batches.ts';
import { digestDue, quietUntil, type Timing } from './calendar.ts';
import type { Delivery, Order } from './delivery.ts';
import type { Outbox } from './outbox.ts';
import { type Profile, readProfiles } from './profile.ts';
import type { Addressee } from './recipient.ts';

const MAX_JOBS = 500;
const MAX_CHARACTERS = 2 * 1024 * 1024;

/**
 * Adds a delivery for each addressee and channel, a batch at a time, and yields each batch's ids. Every delivery has
 * an idempotency key, so someone whom two audiences share, or whom a second try reaches again, gets only one.
 */
export async function* fanOut(
  outbox: Outbox,
  order: Order,
  addressees: Iterable<Addressee> | AsyncIterable<Addressee>,
  { tenant, tx, beforeWrite }: { tenant?: string; tx?: unknown; beforeWrite?(): Promise<void> },
): AsyncGenerator<string[]> {
  const { id, content, channels, priority, ttl, maxAttempts } = order;
  const jobsAtOnce = Math.min(MAX_JOBS, MAX_CHARACTERS / JSON.stringify(content).length);
  for await (const some of batches(addressees, jobsAtOnce / channels.length)) {
    const wanted = some.map((addressee) => ({ tenant, addressee }));
    const profiles = await readProfiles(outbox, wanted, tx);
    const now = outbox.services.now();
    const jobs = [...profiles].flatMap(([{ addressee }, profile]) =>
      channels.map(
        (channel): JobToAdd<Delivery> => ({
          data: { recipient: addressee, ...content },
          key: channel,
          group: id,
          idempotencyKey: `${id}:${channel}:${addressee.id}`,
          priority,
          ttl,
          maxAttempts,
          ...timingOf(order, profile, channel, now),
        }),
      ),
    );
    await beforeWrite?.();
    yield (await outbox.deliveries.addMany(jobs, { tenant, tx })).map((added) => added.id);
  }
}

function timingOf(order: Order, profile: Profile, channel: string, now: number) {
  const { content, digest, runAt } = order;
  const { topic, severity } = content;
  const timing = severity !== 'critical' && profile.setting('digest', topic, channel, digest?.timing);
  if (!timing) return { runAt: runAt === undefined ? undefined : new Date(runAt) };

  const due = digestDue(timing, profile.timeZone, Math.max(now, runAt ?? 0));
  return {
    bundle: `digest:${stableId(profile.recipient.id, channel, digest?.key ?? '', slotOf(order, timing, due))}`,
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
