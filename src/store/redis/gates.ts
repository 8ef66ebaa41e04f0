import { NO_LIMITS } from '../../model/gate.ts';
import type { Control, LaneName, LaneQuery, Store, StoredLane } from '../contract.ts';
import type { QueueKeys } from './queue-keys.ts';
import { laneText, readLane } from './wire.ts';

type LaneRow = [
  name: string,
  ready: number,
  scheduled: number,
  running: number,
  paused: number,
  heldUntil: number,
  strikes: number,
  coolUntil: number,
  head: string,
  override: string,
  starts: [number, number][],
];

const LANES_PER_READ = 1000;

export async function getControl({ link, prefix }: QueueKeys): Promise<Control> {
  const [version, paused, limits, perLane, layers] = await link.ask((redis) =>
    redis.hmget(`${prefix}:queue`, 'version', 'paused', 'limits', 'perLane', 'layers'),
  );
  return {
    version: Number(version ?? 0),
    paused: paused === '1',
    limits: limits ? JSON.parse(limits) : NO_LIMITS,
    perLane: perLane ? JSON.parse(perLane) : NO_LIMITS,
    layers: layers ?? '',
  };
}

export async function setControl(
  queue: QueueKeys,
  { version, paused, limits, perLane, layers }: Control,
): Promise<boolean> {
  return (
    (await queue.run('set-control', [
      version,
      Number(paused),
      JSON.stringify(limits),
      JSON.stringify(perLane),
      layers,
    ])) === 1
  );
}

export async function setLane(
  queue: QueueKeys,
  lane: LaneName,
  { paused, override }: Parameters<Store['setLane']>[2],
): Promise<void> {
  await queue.run('set-lane', [
    laneText(lane),
    JSON.stringify({ paused, override: override === null ? '' : JSON.stringify(override) }),
  ]);
}

export async function lanes(queue: QueueKeys, { tenant, key, after, limit }: LaneQuery): Promise<StoredLane[]> {
  await queue.promoteDue();
  const first = tenant === undefined ? undefined : laneText({ tenant, key: key ?? '' });
  // A vertical tab is the byte after the line feed that ends the tenant.
  const end = first === undefined ? '+' : key === undefined ? `(${tenant}\v` : `[${first}`;
  const resumes = after && Buffer.compare(Buffer.from(laneText(after)), Buffer.from(first ?? '')) >= 0;
  let start = resumes ? `(${laneText(after)}` : first === undefined ? '-' : `[${first}`;
  const found: StoredLane[] = [];
  for (let full = true; full && found.length < limit; ) {
    const rows = await queue.run<LaneRow[]>('lanes', [start, end, Math.min(LANES_PER_READ, limit - found.length)]);
    found.push(...rows.map(toLane));
    start = `(${rows.at(-1)?.[0]}`;
    full = rows.length === LANES_PER_READ;
  }
  return found;
}

function toLane([
  name,
  ready,
  scheduled,
  running,
  paused,
  heldUntil,
  strikes,
  coolUntil,
  head,
  override,
  starts,
]: LaneRow): StoredLane {
  const gate = { paused: paused === 1, running, starts, heldUntil, strikes, coolUntil };
  return { ...readLane(name), ...gate, ready, scheduled, head, override: override ? JSON.parse(override) : undefined };
}
