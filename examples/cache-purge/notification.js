// Tells the person on call about the purges that need her: as one digest in her inbox, and by a pager that nobody set up.
import { inbox, notifications } from 'verdictq/notifications';

export async function sendNotifications(client, purges) {
  const notify = notifications(client, { channels: { inbox: inbox() } });
  const { jobs } = await purges.list({ state: ['dead', 'parked'], limit: 3 });
  const ids = [];
  for (const { id, state, error } of jobs) {
    const title = `Purge ${id} is ${state}: ${error.message}`;
    const { deliveries } = await notify.send({ topic: 'purge.failed', to: 'ada', title, digest: { window: '200ms' } });
    ids.push(...deliveries);
  }
  // No worker has this channel, so the delivery is parked untried. It can be released once there is one.
  const page = await notify.send({ topic: 'purge.finished', to: 'ada', channels: ['pager'], title: 'Purges finished' });

  await notify.work();
  const [paged] = await Promise.all([...page.deliveries, ...ids].map((id) => notify.deliveries.wait(id)));
  for (const { items } of (await notify.inbox.list('ada')).items)
    console.log(`Ada's inbox has one digest of ${items.length} notifications.`);
  console.log(
    `Her page is ${paged.state} (${paged.error.code}), with attempts: ${paged.attempts}, sent: ${paged.sent}.`,
  );
}
