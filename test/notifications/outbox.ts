import { onTestFinished } from 'vitest';
import { notifications } from '../../src/delivery/notifications/index.ts';
import { connectForTest } from '../../src/testing/index.ts';
import { freshPlace, openClient } from '../support/clients.ts';

export const IN_MEMORY = { url: 'sqlite::memory:', namespace: 'shop' };

export async function openNotify(options = {}, place = freshPlace()) {
  const client = await openClient(place);
  return { ...notifications(client, options), client };
}

/** A working outbox with one channel, `pager`, on a clock that the test advances. */
export async function openTimed(now, options = {}) {
  const client = await connectForTest({ now: new Date(now) });
  onTestFinished(() => client.close());
  const pager = recorder(() => {}, client.clock.now);
  const notify = notifications(client, { channels: { pager }, ...options });
  await notify.work();
  return { ...notify, client, clock: client.clock, sent: pager.sent };
}

/** A channel that keeps what it is given, and then does `act`. */
export function recorder(act = () => {}, now = () => new Date()) {
  const sent = [];
  return { sent, send: (message, run) => sent.push({ ...message, at: now().toISOString() }) && act(message, run) };
}

/** Sends, and gives the deliveries once they are final. */
export async function deliver(notify, notification) {
  const { deliveries } = await notify.send({ topic: 'news', to: 'ada', title: 'Hello', ...notification });
  return Promise.all(deliveries.map((id) => notify.deliveries.wait(id)));
}

export const outcome = ({ state, attempts, sent, error }) => [state, attempts, sent, error?.code].join(' ').trim();
