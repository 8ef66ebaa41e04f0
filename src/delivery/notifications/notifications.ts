import type { Client } from '../../client/client.ts';
import { openInbox } from './inbox.ts';
import { openOutbox } from './outbox.ts';
import { openPreferences } from './preferences.ts';
import { openRecipients } from './recipients.ts';
import { cancel, send } from './sending.ts';
import { openSubscriptions } from './subscriptions.ts';
import { openTemplates } from './templates.ts';
import type { Notifications, NotificationsOptions } from './types.ts';
import { UnsubscribeLinks } from './unsubscribe-links.ts';
import { answerUnsubscribe } from './unsubscribe-page.ts';
import { work } from './working.ts';

/**
 * A notification outbox on the client's store, made without a call to it. Closing the client closes this too.
 *
 * @example
 * const notify = notifications(client, { channels: { email: email({ url, from }), inbox: inbox() } });
 * await notify.recipients.set({ id: 'ada', email: 'ada@example.com' });
 * await notify.send({ topic: 'order.shipped', to: 'ada', title: 'Your order is on its way' });
 * await notify.work();
 */
export function notifications(client: Client, given: NotificationsOptions = {}): Notifications {
  const outbox = openOutbox(client, given);
  const links = new UnsubscribeLinks(outbox);
  return {
    deliveries: outbox.deliveries,
    recipients: openRecipients(outbox),
    subscriptions: openSubscriptions(outbox),
    preferences: openPreferences(outbox),
    templates: openTemplates(outbox),
    inbox: openInbox(outbox),
    send: (notification) => send(outbox, notification),
    cancel: (id, settings) => cancel(outbox, id, settings),
    work: (settings) => work(outbox, links, settings),
    handleUnsubscribe: (request) => answerUnsubscribe(links, request),
  };
}
