import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { check } from '../../model/options.ts';
import { Undeliverable } from '../../model/verdict.ts';
import { readBase64 } from './signing.ts';

/** Text as it is stored: encrypted under the key that `key` names, or as it is if there is none. */
export interface Sealed {
  key?: string;
  text: string;
}

const KEY_RULE = 'must be 32 bytes in base64, as from `openssl rand -base64 32`';
const IV_BYTES = 12;
const TAG_BYTES = 16;

/** One key, or several of which the first encrypts. */
export const encryptionKeyOption = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',') : value),
  z
    .array(
      z
        .string({ error: KEY_RULE })
        .trim()
        .refine((text) => readBase64(text)?.length === 32, KEY_RULE),
      { error: KEY_RULE },
    )
    .min(1, KEY_RULE),
);

/** From the checked option, or else from `VERDICTQ_ENCRYPTION_KEY`. */
export function keyringOf(keys: readonly string[] | undefined): Keyring {
  const variable = process.env.VERDICTQ_ENCRYPTION_KEY;
  return new Keyring(keys ?? (variable ? check(encryptionKeyOption, variable, 'VERDICTQ_ENCRYPTION_KEY') : []));
}

/** AES-256-GCM. `owner` says whose text it is, so that it cannot be opened after a move to another record. */
export class Keyring {
  /** The name of the key that seals, which tells nothing of the key. */
  readonly current: string | undefined;
  readonly #keys = new Map<string | undefined, Uint8Array>();

  constructor(keys: readonly string[]) {
    for (const text of keys) {
      const key = Buffer.from(text, 'base64');
      this.#keys.set(createHmac('sha256', key).update('verdictq key name').digest('hex').slice(0, 12), key);
    }
    [this.current] = this.#keys.keys();
  }

  seal(text: string, owner: string): Sealed {
    const key = this.#keys.get(this.current);
    if (!key) return { text };
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', key, iv).setAAD(Buffer.from(owner));
    const bytes = Buffer.concat([iv, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
    return { key: this.current, text: bytes.toString('base64') };
  }

  /** Throws `Undeliverable` with code `secret_unreadable`. */
  open(sealed: Sealed, owner: string): string {
    if (sealed.key === undefined) return sealed.text;
    const key = this.#keys.get(sealed.key);
    if (!key) {
      const has = this.current ? 'has another encryptionKey' : 'has no encryptionKey';
      throw unreadable(`it was encrypted under key ${sealed.key}, and this process ${has}. Give it that key`);
    }
    try {
      const bytes = Buffer.from(sealed.text, 'base64');
      const decipher = createDecipheriv('aes-256-gcm', key, bytes.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(owner)).setAuthTag(bytes.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      throw unreadable('what is stored has been altered. Set it again');
    }
  }

  canOpen(sealed: Sealed, owner: string): boolean {
    try {
      this.open(sealed, owner);
      return true;
    } catch {
      return false;
    }
  }
}

export function unreadable(reason: string): Undeliverable {
  return new Undeliverable(`The secret cannot be read: ${reason}`, { code: 'secret_unreadable' });
}
