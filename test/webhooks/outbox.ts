import { randomBytes } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { openClient } from '../support/clients.ts';
import { LOOPBACK } from '../support/receiver.ts';

export const IN_MEMORY = { url: 'sqlite::memory:', namespace: 'default' };

export const newKey = () => randomBytes(32).toString('base64');
export const newSecret = () => `whsec_${randomBytes(24).toString('base64')}`;

/** An outbox on a client of its own, which may reach loopback. */
export async function openHooks(place, options = {}, connecting = {}) {
  const client = await openClient(place, connecting);
  return Object.assign(webhooks(client, { allow: LOOPBACK, ...options }), { client });
}

/** By the specification's reference verifier. */
export function isSignedBy(secret, { bytes, headers }) {
  try {
    new Webhook(secret).verify(bytes, headers, { jsonParse: false });
    return true;
  } catch {
    return false;
  }
}

/** Publishes to the one matching endpoint, and gives the delivery once it is final. */
export async function deliver(hooks, event = {}) {
  const { deliveries } = await hooks.publish({ type: 'test.event', ...event });
  if (deliveries.length !== 1) throw new Error(`${deliveries.length} endpoints matched`);
  return hooks.deliveries.wait(deliveries[0]);
}
