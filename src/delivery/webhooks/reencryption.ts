import type { Path, Records } from '../../client/internals.ts';
import { invalid } from '../../model/errors.ts';
import { CALL_KEY_OWNER, type CallKeys, type StoredCallKey } from './call-keys.ts';
import { resealed } from './endpoint-edits.ts';
import type { Outbox } from './outbox.ts';
import { pathOf } from './stored-endpoint.ts';
import type { Reencrypted } from './types.ts';

/** The record under the current key, or `undefined` if it is so already. */
type Reseal<Value> = (value: Value) => Value | 'unreadable' | undefined;

export async function reencrypt({ endpoints, keyring, services }: Outbox, keys: CallKeys): Promise<Reencrypted> {
  if (!keyring.current)
    throw invalid('reencrypt needs a key. Set encryptionKey or VERDICTQ_ENCRYPTION_KEY to the new key, then the old.');
  const tally = { count: 0, unreadable: 0 };

  async function rewrite<Value>(records: Records<Value>, locate: (value: Value) => Path, reseal: Reseal<Value>) {
    for await (const { value } of records.scan([])) {
      let outcome = reseal(value);
      if (outcome === undefined) continue;
      await records.update(locate(value), (current) => {
        outcome = current === undefined ? undefined : reseal(current);
        return outcome === 'unreadable' ? undefined : outcome;
      });
      if (outcome !== undefined) tally[outcome === 'unreadable' ? 'unreadable' : 'count'] += 1;
    }
  }

  const resealCallKey: Reseal<StoredCallKey> = ({ path, material }) => {
    if (material.key === keyring.current) return undefined;
    if (!keyring.canOpen(material, CALL_KEY_OWNER)) return 'unreadable';
    return { path, material: keyring.seal(keyring.open(material, CALL_KEY_OWNER), CALL_KEY_OWNER) };
  };
  await rewrite(
    endpoints,
    ({ id }) => pathOf(id),
    (endpoint) => resealed(endpoint, keyring, services.now()),
  );
  await rewrite(keys.records, ({ path }) => path, resealCallKey);
  return tally;
}
