import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { invalid, VerdictqError } from '../../model/errors.ts';
import { tenantScope } from '../../model/filter.ts';
import { pace } from '../../model/limits.ts';
import { check, duration, label, options, whole } from '../../model/options.ts';
import { newSecret, signingSecret } from '../http/signing.ts';
import { created, edited, endpointChanges, freshStart, newEndpoint, reveal, rotated } from './endpoint-edits.ts';
import { applyEffects, deliveriesOf, laneOf, setAlert } from './endpoint-effects.ts';
import type { Endpoint, EndpointListOptions, EndpointPage, Endpoints } from './endpoint-types.ts';
import type { Outbox } from './outbox.ts';
import { ping } from './publishing.ts';
import { isEndpointId, pathOf, type StoredEndpoint, shelfOf, toEndpoint } from './stored-endpoint.ts';

const listOptions = options({
  ...tenantScope.shape,
  state: z.enum(['enabled', 'disabled']).optional(),
  limit: whole(1, 10_000).default(100),
  cursor: z.string().optional(),
});

const enableOptions = options({
  ...tenantScope.shape,
  release: z.boolean().optional(),
  rate: pace.optional(),
  by: label.optional(),
});

const rotateOptions = options({
  ...tenantScope.shape,
  secret: signingSecret.optional(),
  overlap: duration.prefault('24h'),
});

/** How long `enable` waits for runs that may have read the endpoint while it was disabled. */
const STRAGGLERS = 2000;

export function openEndpoints(outbox: Outbox): Endpoints {
  const { endpoints, deliveries, keyring, services } = outbox;
  const scoped = (scope: unknown = {}, call: string) => check(tenantScope, scope, `endpoints.${call}`).tenant;

  async function find(id: string, tenant: string | undefined): Promise<StoredEndpoint | undefined> {
    if (typeof id !== 'string') throw invalid(`An endpoint's id is text: the id in what endpoints.create resolved to.`);
    const stored = isEndpointId(id) ? (await endpoints.get(pathOf(id)))?.value : undefined;
    return stored && belongs(stored, tenant) ? stored : undefined;
  }

  async function existing(id: string, tenant: string | undefined): Promise<StoredEndpoint> {
    return (await find(id, tenant)) ?? notFound(id);
  }

  /** `edit` gives `undefined` to leave the endpoint as it is. */
  async function change(
    id: string,
    tenant: string | undefined,
    edit: (stored: StoredEndpoint) => StoredEndpoint | undefined,
  ): Promise<Endpoint> {
    await existing(id, tenant);
    const changed = await endpoints.update(pathOf(id), (stored) => {
      const next = stored && edit(stored);
      return next && { ...next, updatedAt: services.now() };
    });
    if (changed?.unsettled) await applyEffects(outbox, changed);
    return toEndpoint(changed ?? notFound(id));
  }

  return {
    async create(given) {
      const checked = check(newEndpoint, given, 'endpoints.create');
      const secret = checked.secret ?? newSecret();
      const { unsettled, ...stored } = created(checked, secret, keyring, services.now());
      // The limits come first, so that no delivery can get ahead of them.
      if (unsettled) await deliveries.lane(laneOf(stored)).override(stored.limits);
      await endpoints.put(pathOf(stored.id), stored);
      return { ...toEndpoint(stored), secret };
    },
    async get(id, scope) {
      const stored = await find(id, scoped(scope, 'get'));
      return stored && toEndpoint(stored);
    },
    list: (given) => list(outbox, given),
    async update(id, given, scope) {
      const changes = check(endpointChanges, given, 'endpoints.update');
      return change(id, scoped(scope, 'update'), (stored) => edited(stored, changes, keyring));
    },
    async disable(id, scope) {
      const disabled = { reason: 'manual', at: services.now() } as const;
      return change(id, scoped(scope, 'disable'), (stored) =>
        stored.disabled ? undefined : { ...stored, disabled, unsettled: true },
      );
    },
    async enable(id, given = {}) {
      const { tenant, release, ...moving } = check(enableOptions, given, 'endpoints.enable');
      const endpoint = await change(
        id,
        tenant,
        (stored) => stored.disabled && { ...stored, ...freshStart(stored), disabled: undefined, unsettled: true },
      );
      return { ...endpoint, released: release ? await releaseParked(outbox, endpoint, moving) : 0 };
    },
    async delete(id, scope) {
      const stored = await existing(id, scoped(scope, 'delete'));
      // After a crash, a record can be deleted again, but nothing would clear an alert that had outlived it.
      await setAlert(outbox, stored, undefined);
      await endpoints.put(pathOf(id), null);
      await applyEffects(outbox, stored);
    },
    async rotateSecret(id, given = {}) {
      const { tenant, secret = newSecret(), overlap } = check(rotateOptions, given, 'endpoints.rotateSecret');
      return {
        ...(await change(id, tenant, (stored) => rotated(stored, secret, overlap, keyring, services.now()))),
        secret,
      };
    },
    secret: async (id, scope) => reveal(await existing(id, scoped(scope, 'secret')), keyring),
    ping: async (id, scope) => ping(outbox, await existing(id, scoped(scope, 'ping'))),
  };
}

async function list({ endpoints }: Outbox, given: EndpointListOptions = {}): Promise<EndpointPage> {
  const { tenant, state, limit, cursor } = check(listOptions, given, 'endpoints.list');
  const found: Endpoint[] = [];
  let last: string | undefined;
  for await (const record of endpoints.scan(tenant === undefined ? [] : [shelfOf(tenant)], { after: cursor })) {
    const endpoint = toEndpoint(record.value);
    if (!belongs(endpoint, tenant) || (state && endpoint.state !== state)) continue;
    if (found.length === limit) return { endpoints: found, cursor: last };
    found.push(endpoint);
    last = record.cursor;
  }
  return { endpoints: found };
}

async function releaseParked(
  { deliveries, services }: Outbox,
  endpoint: Endpoint,
  moving: Pick<z.output<typeof enableOptions>, 'rate' | 'by'>,
): Promise<number> {
  const its = deliveriesOf(endpoint);
  // A run that is about to park its delivery would otherwise do so just behind the release.
  const running = { ...its, state: 'running', until: new Date(services.now()), limit: 1 } as const;
  const deadline = performance.now() + STRAGGLERS;
  while ((await deliveries.list(running)).jobs.length > 0 && performance.now() < deadline) await sleep(20);
  return (await deliveries.release({ ...its, code: 'endpoint_disabled' }, moving)).count;
}

/** In a checked scope, '' means no tenant, and `undefined` any. */
function belongs(endpoint: { tenant?: string }, tenant: string | undefined): boolean {
  return tenant === undefined || tenant === (endpoint.tenant ?? '');
}

function notFound(id: string): never {
  // A secret is an easy thing to paste in an id's place.
  const shown = isEndpointId(id) ? id : 'with this id';
  throw new VerdictqError('NOT_FOUND', `There is no endpoint ${shown}. Check the id, tenant and namespace.`);
}
