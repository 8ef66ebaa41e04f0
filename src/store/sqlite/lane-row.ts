import type { StoredLane } from '../contract.ts';

export const LANE_COLUMNS = 'id, tenant, key, ready, scheduled, running, opens_at, turn, gate';

export type LaneRow = [
  id: number,
  tenant: string,
  key: string,
  ready: number,
  scheduled: number,
  running: number,
  opensAt: number | null,
  turn: number,
  gate: string,
];

type GateColumn = Partial<Omit<StoredLane, 'tenant' | 'key' | 'ready' | 'scheduled' | 'running'>>;

export function toStoredLane(row: LaneRow): StoredLane {
  const gate: GateColumn = row[8] === '' ? {} : JSON.parse(row[8]);
  return {
    tenant: row[1],
    key: row[2],
    ready: row[3],
    scheduled: row[4],
    running: row[5],
    paused: gate.paused ?? false,
    override: gate.override,
    starts: gate.starts ?? [],
    heldUntil: gate.heldUntil ?? 0,
    strikes: gate.strikes ?? 0,
    coolUntil: gate.coolUntil ?? 0,
    head: gate.head ?? '',
  };
}

export function gateColumn({ paused, override, starts, heldUntil, strikes, coolUntil, head }: StoredLane): string {
  const used = paused || override || starts.length > 0 || heldUntil || strikes || head;
  return used
    ? JSON.stringify({ paused, override, starts, heldUntil, strikes, coolUntil, head } satisfies GateColumn)
    : '';
}
