import type { FollowUp } from '../../model/debts.ts';
import type { StoredJob } from '../../model/job.ts';
import { check } from '../../model/options.ts';
import { discardIfUnneeded } from './attachments.ts';
import { blockPath } from './blocked-address.ts';
import { type Delivery, QUEUE } from './delivery.ts';
import type { Outbox } from './outbox.ts';
import { type Addressee, recipientId } from './recipient.ts';
import { deleteRecipient } from './recipients.ts';
import { type Scope, tenantOf } from './scope.ts';

interface Nested extends Partial<FollowUp<Nested & Partial<Delivery>>> {}

/** The mark comes first, so that an audience adds nothing behind the search. Deliveries go before the inbox that they would fill. */
export async function erase(outbox: Outbox, given: string, scope: Scope | undefined): Promise<{ deliveries: number }> {
  const { services, records } = outbox;
  const tenant = tenantOf(scope, 'erase');
  const id = check(recipientId, given, 'erase: the recipient');
  await services.erasures.mark(tenant, id);

  let deliveries = 0;
  const isTheirs = (data: Partial<Delivery> | undefined) => data?.recipient?.id === id;
  for await (const jobs of services.eraseJobs(QUEUE, { tenant }, (job) => isTheirs(JSON.parse(job.data)))) {
    deliveries += jobs.length;
    await eraseTraces(outbox, tenant, jobs);
  }
  // A follow-up's own follow-up holds the delivery too, one level deeper.
  const followsTheirs = (job: StoredJob) => {
    let followUp: Nested | null | undefined = JSON.parse(job.data);
    while (followUp?.queue && followUp.queue !== QUEUE) followUp = followUp.data;
    return followUp?.queue === QUEUE && isTheirs(followUp.data);
  };
  const queues = new Set([QUEUE]);
  for (const queue of queues) {
    if (queue !== QUEUE) for await (const _ of services.eraseJobs(queue, { tenant }, followsTheirs));
    for (const next of Object.values((await outbox.client.queue(queue).policy()).followUp ?? {})) queues.add(next);
  }

  const stored = await records.recipients.get([tenant, id]);
  if (stored) await unnameBlocks(outbox, tenant, [stored.value]);
  await deleteRecipient(outbox, tenant, id);
  return { deliveries };
}

async function eraseTraces(outbox: Outbox, tenant: string, jobs: StoredJob[]): Promise<void> {
  const addressees: Addressee[] = [];
  for (const { data, group: notification } of jobs) {
    const { recipient, attachments }: Delivery = JSON.parse(data);
    addressees.push(recipient);
    if (attachments) await discardIfUnneeded(outbox, tenant, { discard: attachments.id, notification });
  }
  await unnameBlocks(outbox, tenant, addressees);
}

/** Someone who complained must not get mail again for having been erased, so the block stays under its digest. */
async function unnameBlocks({ records }: Outbox, tenant: string, addressees: Addressee[]): Promise<void> {
  const addresses = new Set(addressees.flatMap(({ email, phone }) => [email ?? [], phone ?? []].flat()));
  await records.blocked.updateMany(
    [...addresses].map((address) => blockPath(tenant, address)),
    (block) => (block?.address ? { ...block, address: undefined } : undefined),
  );
}
