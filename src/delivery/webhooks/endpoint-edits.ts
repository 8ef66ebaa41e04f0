import { z } from 'zod';
import { invalid } from '../../model/errors.ts';
import { type LaneLimits, laneLimits } from '../../model/limits.ts';
import { label, name, options } from '../../model/options.ts';
import type { Keyring, Sealed } from '../http/keyring.ts';
import { httpHeaders, httpUrl } from '../http/target.ts';
import { pattern } from '../pattern.ts';
import { anySecret, checkSecret, schemeOf, shownHeaders, signatureOption } from './signature.ts';
import { newEndpointId, type StoredEndpoint, sealedParts } from './stored-endpoint.ts';
import { statusVerdicts } from './verdicts.ts';

const LIMITS = ['maxRunning', 'rate', 'ordered', 'breaker'] as const;
const MAX_EARLIER_SECRETS = 9;

export const TWO_AUTHORIZATIONS = 'url has credentials and headers has authorization. Give only one of them';

export const endpointChanges = options({
  url: httpUrl.optional(),
  events: z
    .array(pattern, { error: `must be a list, as in ['invoice.*']` })
    .min(1, `needs at least one pattern; '*' matches every event`)
    .max(500, 'may have at most 500 patterns')
    .nullish(),
  description: z.literal('').or(label).nullish(),
  headers: httpHeaders.nullish(),
  verdicts: statusVerdicts.nullish(),
  signature: signatureOption.nullish(),
  envelope: z.boolean().nullish(),
  maxRunning: laneLimits.shape.maxRunning.nullable(),
  rate: laneLimits.shape.rate.nullable(),
  ordered: laneLimits.shape.ordered.nullable(),
  breaker: laneLimits.shape.breaker.nullable(),
});

export const newEndpoint = options({
  ...endpointChanges.shape,
  url: httpUrl,
  tenant: name.optional(),
  secret: anySecret.optional(),
});

type Changes = z.output<typeof endpointChanges>;

export function created(given: z.output<typeof newEndpoint>, secret: string, keyring: Keyring, now: number) {
  checkSecret(schemeOf(given.signature ?? undefined), secret, 'endpoints.create: secret');
  const id = newEndpointId(given.tenant, now);
  const blank: StoredEndpoint = {
    id,
    tenant: given.tenant,
    url: given.url.url,
    events: ['*'],
    limits: {},
    secret: keyring.seal(secret, id),
    earlierSecrets: [],
    headerNames: [],
    era: 0,
    createdAt: now,
    updatedAt: now,
  };
  return edited(blank, given, keyring);
}

export function edited(stored: StoredEndpoint, changes: Changes, keyring: Keyring): StoredEndpoint {
  const { url, events, description, headers, verdicts, signature, envelope } = changes;
  const next = { ...stored };
  const seal = (text: string) => {
    // With another key, this process would lock the workers out; with none, it would store the text bare.
    reveal(stored, keyring);
    return keyring.seal(text, stored.id);
  };
  if (url) {
    next.url = url.url;
    next.credentials = url.authorization === undefined ? undefined : seal(url.authorization);
    if (url.url !== stored.url) Object.assign(next, resetFailures(stored));
  }
  if (events !== undefined) next.events = events ?? ['*'];
  if (description !== undefined) next.description = description || undefined;
  if (verdicts !== undefined) next.verdicts = verdicts ?? undefined;
  if (headers !== undefined) {
    next.headerNames = Object.keys(headers ?? {});
    next.headers = next.headerNames.length > 0 ? seal(JSON.stringify(headers)) : undefined;
  }
  if (envelope !== undefined) next.envelope = envelope === false ? false : undefined;
  if (signature !== undefined) {
    next.signature = signature === null || signature === 'standard' ? undefined : signature;
    checkSecret(
      schemeOf(next.signature),
      reveal(stored, keyring),
      `For this signature, rotate the secret first. The secret`,
    );
  }
  if (next.signature) refuseOwnHeaders(next);
  if (next.credentials && next.headerNames.includes('authorization'))
    throw invalid(`The endpoint's ${TWO_AUTHORIZATIONS}.`);
  if (LIMITS.some((limit) => changes[limit] !== undefined)) {
    next.limits = withLimits(stored.limits, changes);
    next.unsettled = true;
  }
  return next;
}

/** Whether a release of format 1 would send to the endpoint wrongly after these changes. */
export function needsNewerWorkers({ signature, envelope }: Changes): boolean {
  return envelope === false || (signature ?? 'standard') !== 'standard';
}

function refuseOwnHeaders({ signature, headerNames, credentials }: StoredEndpoint): void {
  const own = shownHeaders(schemeOf(signature), { id: '', type: '', now: 0 });
  const clash = [...headerNames, ...(credentials ? ['authorization'] : [])].find((name) => Object.hasOwn(own, name));
  if (clash) throw invalid(`The endpoint's signature sets '${clash}', so its headers and URL may not.`);
}

function withLimits(limits: LaneLimits<number>, changes: Changes): LaneLimits<number> {
  const merged = LIMITS.map((limit) => [limit, changes[limit] === undefined ? limits[limit] : changes[limit]]);
  return Object.fromEntries(merged.filter(([, value]) => value != null));
}

export function resetFailures({ era }: StoredEndpoint): Pick<StoredEndpoint, 'era' | 'failing'> {
  return { era: era + 1, failing: undefined };
}

export function rotated(stored: StoredEndpoint, secret: string, overlap: number, keyring: Keyring, now: number) {
  checkSecret(schemeOf(stored.signature), secret, 'endpoints.rotateSecret: secret');
  // With no overlap the old secret is not needed, and that is the way back from a lost key.
  const replacesLostKey = overlap === 0 && keyring.current !== undefined;
  // A repeat of the same call must not push the real earlier secret towards the end of the list.
  const repeat = !replacesLostKey && reveal(stored, keyring) === secret;
  const end = now + overlap;
  const earlierSecrets = [...(repeat ? [] : [{ ...stored.secret, until: end }]), ...stored.earlierSecrets]
    .map((earlier) => ({ ...earlier, until: Math.min(earlier.until, end) }))
    .filter(({ until }) => until > now)
    .slice(0, MAX_EARLIER_SECRETS);
  return { ...stored, secret: keyring.seal(secret, stored.id), earlierSecrets };
}

export function reveal({ id, secret }: StoredEndpoint, keyring: Keyring): string {
  if (keyring.canOpen(secret, id)) return keyring.open(secret, id);
  throw invalid(
    `The secret of endpoint ${id} cannot be read with this process's keys. Set encryptionKey or VERDICTQ_ENCRYPTION_KEY to the key that encrypted it.`,
  );
}

/** `undefined` if all of it is under the current key already. */
export function resealed(stored: StoredEndpoint, keyring: Keyring, now: number) {
  const live = { ...stored, earlierSecrets: stored.earlierSecrets.filter(({ until }) => until > now) };
  if (sealedParts(stored).every(({ key }) => key === keyring.current)) return undefined;
  if (!sealedParts(live).every((part) => keyring.canOpen(part, stored.id))) return 'unreadable';
  const again = (part: Sealed) => keyring.seal(keyring.open(part, stored.id), stored.id);
  return {
    ...stored,
    secret: again(stored.secret),
    earlierSecrets: live.earlierSecrets.map((earlier) => ({ ...again(earlier), until: earlier.until })),
    headers: stored.headers && again(stored.headers),
    credentials: stored.credentials && again(stored.credentials),
  };
}
