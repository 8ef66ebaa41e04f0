import type { Keyring } from '../http/keyring.ts';
import { signingKey } from '../http/signing.ts';
import { targetOf } from '../http/target.ts';
import type { StoredEndpoint } from './stored-endpoint.ts';
import type { StatusVerdicts } from './verdicts.ts';

/** Where and how a delivery goes, with its secrets opened. It lives only in a worker's memory. */
export interface Destination {
  origin: string;
  path: string;
  method: string;
  headers: Record<string, string>;
  /** Empty only for a `send` with `secret: false`. */
  keys: { key: Uint8Array; until: number }[];
  /** What to blank out of a response. */
  secrets: string[];
  verdicts: StatusVerdicts | undefined;
}

export function headersOf(type: string | undefined, custom: Record<string, string>): Record<string, string> {
  return { 'user-agent': 'verdictq', ...(type && { 'content-type': type }), ...custom };
}

/** Throws `Undeliverable` unless all of it can be read: a request with half its credentials is never made. */
export function destinationOf(endpoint: StoredEndpoint, keyring: Keyring, now: number): Destination {
  const { id, secret, earlierSecrets, headers, credentials, verdicts } = endpoint;
  const secrets = [{ ...secret, until: Number.POSITIVE_INFINITY }, ...earlierSecrets]
    .filter(({ until }) => until > now)
    .map((sealed) => ({ text: keyring.open(sealed, id), until: sealed.until }));
  const custom: Record<string, string> = headers ? JSON.parse(keyring.open(headers, id)) : {};
  if (credentials) custom.authorization = keyring.open(credentials, id);
  const { origin, path } = targetOf(endpoint.url);
  return {
    origin,
    path,
    method: 'POST',
    headers: headersOf('application/json', custom),
    keys: secrets.map(({ text, until }) => ({ key: signingKey(text), until })),
    secrets: [...Object.values(custom), ...secrets.map(({ text }) => text)],
    verdicts,
  };
}
