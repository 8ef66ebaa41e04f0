import { servicesOf } from '../../../client/internals.ts';
import { snoozeOnOutage } from '../../outage.ts';
import type { Channel } from '../channel.ts';
import { saveItem } from '../inbox-items.ts';
import { recordsOf } from '../outbox.ts';

/** Keeps messages in the store, for `notify.inbox` to read. A retry never adds a second item. */
export function inbox(): Channel {
  return {
    send: (message, { client, note }) =>
      saveItem(recordsOf(client), message, servicesOf(client).now()).catch((error) => {
        // The write may have been applied, and only its reply lost.
        note({ sent: 'maybe' });
        return snoozeOnOutage(error);
      }),
  };
}
