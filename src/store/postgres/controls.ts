import { type GateLimits, NO_LIMITS, openGate } from '../../model/gate.ts';
import type { Control, LaneName, LaneQuery, Store, StoredLane } from '../contract.ts';
import type { Server } from './server.ts';
import { laneName, splitLane } from './wire.ts';

type Limits = Partial<GateLimits>;
type ControlRow = [version: number, paused: boolean, limits: Limits, perLane: Limits, layers: string];
type LaneRow = [name: string, ready: number, scheduled: number, running: number, gate: Partial<StoredLane>];

export async function getControl(server: Server, queue: string): Promise<Control> {
  const [version, paused, limits, perLane, layers] = (await server.call<ControlRow>('getControl', queue, {})).answer;
  return { version, paused, limits: { ...NO_LIMITS, ...limits }, perLane: { ...NO_LIMITS, ...perLane }, layers };
}

export async function setControl(server: Server, queue: string, control: Control): Promise<boolean> {
  const args = { ...control, limits: binding(control.limits), perLane: binding(control.perLane) };
  return (await server.call<boolean>('setControl', queue, args)).answer;
}

export async function lanes(server: Server, queue: string, query: LaneQuery): Promise<StoredLane[]> {
  const { tenant, key, after, limit } = query;
  const lane = tenant === undefined || key === undefined ? undefined : laneName({ tenant, key });
  const { answer } = await server.call<LaneRow[]>('lanes', queue, {
    tenant,
    lane,
    after: after && laneName(after),
    limit,
  });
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

export async function setLane(
  server: Server,
  queue: string,
  lane: LaneName,
  { paused, override }: Parameters<Store['setLane']>[2],
): Promise<void> {
  const patch = { paused: paused === false ? null : paused, override };
  await server.call('setLane', queue, { lane: laneName(lane), patch });
}

/** The server takes a quicker path where there are no limits, and knows that by an empty object. */
function binding(limits: GateLimits): Limits {
  return Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit));
}
