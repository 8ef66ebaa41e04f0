import { type GateLimits, NO_LIMITS, openGate } from '../../model/gate.ts';
import type { Control, GatePatch, LaneName, LaneQuery, StoredLane, StoredTenant, TenantQuery } from '../contract.ts';
import type { Server } from './server.ts';
import { laneName, splitLane } from './wire.ts';

type Limits = Partial<GateLimits>;
type ControlRow = [
  version: number,
  paused: boolean,
  limits: Limits,
  perTenant: Limits | null,
  perLane: Limits,
  layers: string,
];
type LaneRow = [name: string, ready: number, scheduled: number, running: number, gate: Partial<StoredLane>];
type TenantRow = [tenant: string, running: number, gate: Partial<StoredTenant>];

export async function getControl(server: Server, queue: string, tx: unknown): Promise<Control> {
  const { answer } = await server.call<ControlRow>('getControl', queue, {}, '', tx);
  const [version, paused, limits, perTenant, perLane, layers] = answer;
  return { version, paused, limits: whole(limits), perTenant: whole(perTenant), perLane: whole(perLane), layers };
}

export async function setControl(server: Server, queue: string, control: Control): Promise<boolean> {
  const args = {
    ...control,
    limits: binding(control.limits),
    perTenant: binding(control.perTenant),
    perLane: binding(control.perLane),
  };
  return (await server.call<boolean>('setControl', queue, args)).answer;
}

export async function lanes(server: Server, queue: string, query: LaneQuery, tx: unknown): Promise<StoredLane[]> {
  const { tenant, key, after, limit } = query;
  const lane = tenant === undefined || key === undefined ? undefined : laneName({ tenant, key });
  const args = { tenant, lane, after: after && laneName(after), limit };
  const { answer } = await server.call<LaneRow[]>('lanes', queue, args, '', tx);
  return answer.map(([name, ready, scheduled, running, gate]) => ({
    ...splitLane(name),
    ...openGate(),
    override: undefined,
    head: '',
    ...gate,
    ready,
    scheduled,
    running,
  }));
}

export async function setLane(server: Server, queue: string, lane: LaneName, patch: GatePatch): Promise<void> {
  await server.call('setLane', queue, { lane: laneName(lane), patch: overlay(patch) });
}

export async function tenants(server: Server, queue: string, query: TenantQuery): Promise<StoredTenant[]> {
  const { answer } = await server.call<TenantRow[]>('tenants', queue, query);
  return answer.map(([tenant, running, gate]) => ({ tenant, ...openGate(), override: undefined, ...gate, running }));
}

export async function setTenant(server: Server, queue: string, tenant: string, patch: GatePatch): Promise<void> {
  await server.call('setTenant', queue, { tenant, patch: overlay(patch) });
}

/** It is laid over a stored gate, and a null in it removes. */
function overlay({ paused, override, reopen }: GatePatch) {
  const forgotten = reopen && { heldUntil: null, strikes: null, coolUntil: null, starts: null };
  return { paused: paused === false ? null : paused, override, ...forgotten };
}

function whole(limits: Limits | null): GateLimits {
  return { ...NO_LIMITS, ...limits };
}

/** The server takes a quicker path where there are no limits, and knows that by an empty object. */
function binding(limits: GateLimits): Limits {
  return Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit));
}
