import { createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';

const PREFIX = 'whsec_';

export function encodedSecret(maxBytes: number) {
  const rule = `must be '${PREFIX}' and then 24 to ${maxBytes} bytes in base64`;
  return z.string({ error: rule }).refine((text) => {
    const length = text.startsWith(PREFIX) ? readBase64(text.slice(PREFIX.length))?.length : undefined;
    return length !== undefined && length >= 24 && length <= maxBytes;
  }, rule);
}

export const signingSecret = encodedSecret(64);

/** Node's decoder skips what it does not know, so a mistyped key would pass for another. */
export function readBase64(text: string): Uint8Array | undefined {
  const bytes = Buffer.from(text, 'base64');
  return bytes.toString('base64') === text ? bytes : undefined;
}

export function newSecret(): string {
  return PREFIX + randomBytes(32).toString('base64');
}

export function signingKey(secret: string): Uint8Array {
  return Buffer.from(secret.slice(PREFIX.length), 'base64');
}

export function signature(key: Uint8Array, id: string, timestamp: string, body: string | Uint8Array): string {
  return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`;
}

/** The three Standard Webhooks headers, with a signature for each key. `id` has no dot, and `now` is milliseconds. */
export function signedHeaders(keys: readonly Uint8Array[], id: string, now: number, body: string | Uint8Array) {
  const timestamp = String(Math.floor(now / 1000));
  return {
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': keys.map((key) => signature(key, id, timestamp, body)).join(' '),
  };
}
