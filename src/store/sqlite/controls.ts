import type { Control, LaneName, Store } from '../contract.ts';
import { type OpenQueue, readLimits } from './open-queue.ts';
import type { QueueView } from './read.ts';

const GET = 'SELECT control_version, paused, limits, layers FROM verdictq_queues WHERE id = ?';
const SET = `
  UPDATE verdictq_queues SET control_version = control_version + 1, paused = ?, limits = ?, layers = ? WHERE id = ?`;

/** New limits may open any lane. A claim closes again those that are still closed. */
const RECHECK_LANES = 'UPDATE verdictq_lanes SET opens_at = 0 WHERE queue = ? AND ready > 0 AND opens_at IS NOT 0';

export function getControl({ sql, id }: QueueView): Control {
  const [version, paused, limits, layers] = sql.tuple<[number, number, string, string]>(GET).get(id) ?? [0, 0, '', ''];
  return { version, paused: paused === 1, ...readLimits(limits), layers };
}

export function setControl(queue: OpenQueue, { version, paused, limits, perLane, layers }: Control): boolean {
  if (version !== queue.controlVersion) return false;
  queue.sql.run(SET, Number(paused), JSON.stringify({ limits, perLane }), layers, queue.id);
  if (JSON.stringify(perLane) !== JSON.stringify(queue.perLane)) queue.sql.run(RECHECK_LANES, queue.id);
  queue.wake = true;
  return true;
}

export function setLane(queue: OpenQueue, name: LaneName, { paused, override }: Parameters<Store['setLane']>[2]): void {
  const { state } = queue.lanes.of(name);
  if (paused !== undefined) state.paused = paused;
  if (override !== undefined) state.override = override ?? undefined;
  queue.wake = true;
}
