import { snoozeOnOutage } from '../../outage.ts';
import type { Channel } from '../channel.ts';
import { saveItem } from '../inbox.ts';
import { recordsOf } from '../outbox.ts';

/** Keeps messages in the store, for `notify.inbox` to read. A retry never adds a second item. */
export function inbox(): Channel {
  return {
    send: (message, { client, note }) =>
      saveItem({ records: recordsOf(client) }, message).catch((error) => {
        // The write may have been applied, and only its reply lost.
        note({ sent: 'maybe' });
        return snoozeOnOutage(error);
      }),
  };
}
