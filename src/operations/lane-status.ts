import { type ClosedReason, closure, limitsOfLane, NEVER, tripped } from '../model/gate.ts';
import { fromGateLimits, type LaneLimits } from '../model/limits.ts';
import type { Control, StoredLane } from '../store/contract.ts';

/** A lane's backlog, and why it is closed if it is. */
export interface LaneStatus {
  tenant?: string;
  key?: string;
  ready: number;
  scheduled: number;
  running: number;
  /** `ordered` means that the lane waits for its head to come out of backoff. */
  closed?: ClosedReason | 'ordered';
  /** When it opens by itself. */
  closedUntil?: Date;
  /** Transient failures in a row, if the lane has a breaker. */
  failures: number;
  /** Whether they have opened the breaker, so that only probes get through. */
  broken: boolean;
  override?: LaneLimits<number>;
}

export function describeLane(lane: StoredLane, { perLane }: Control, now: number): LaneStatus {
  const limits = limitsOfLane(lane, perLane);
  const closed = closure(lane, limits, now);
  const behindHead = limits.ordered && lane.head !== '' && lane.scheduled > 0;
  return {
    tenant: lane.tenant || undefined,
    key: lane.key || undefined,
    ready: lane.ready,
    scheduled: lane.scheduled,
    running: lane.running,
    closed: closed?.reason ?? (behindHead ? 'ordered' : undefined),
    closedUntil: closed && closed.until !== NEVER ? new Date(closed.until) : undefined,
    failures: lane.strikes,
    broken: tripped(lane, limits),
    override: lane.override && fromGateLimits(lane.override),
  };
}
