import { z } from 'zod';
import { invalid } from '../model/errors.ts';
import { type TenantScope, tenantScope } from '../model/filter.ts';
import { limitsOfLane } from '../model/gate.ts';
import { fromGateLimits, type LaneLimits, laneLimits, limitsInForce, toGateLimits } from '../model/limits.ts';
import { check, label, name, options, refuseOptions, whole } from '../model/options.ts';
import { describeLane, type LaneStatus } from '../operations/lane-status.ts';
import type { LaneName } from '../store/contract.ts';
import type { Binding } from './binding.ts';

export interface LanesOptions extends TenantScope {
  /** Default 100, at most 10,000. */
  limit?: number;
  cursor?: string;
}

export interface LanePage {
  lanes: LaneStatus[];
  /** Missing on the last page. */
  cursor?: string;
}

/** The limits in force for one lane. Lengths are milliseconds. */
export interface LanePolicy extends LaneLimits<number> {
  paused: boolean;
  /** The lane's own layer alone. */
  override?: LaneLimits<number>;
}

/** One lane, across the fleet. */
export interface Lane {
  /** Running jobs finish, and no other starts until `resume`. */
  pause(): Promise<void>;
  resume(): Promise<void>;
  /**
   * Replaces this lane's own limits, which lie over the queue's `perLane`. `null` removes them.
   *
   * @example await queue.lane({ tenant: 'acme' }).override({ maxRunning: 50, rate: false });
   */
  override(limits: LaneLimits | null): Promise<void>;
  policy(): Promise<LanePolicy>;
}

const NAME_IT_WHOLE = 'Name the lane in one piece, as in queue.lane({ tenant, key })';

const laneName = options({ tenant: name.optional(), key: label.optional() });
const lanesOptions = options({
  ...tenantScope.shape,
  limit: whole(1, 10_000).default(100),
  cursor: z.string().optional(),
});

export function lane(
  { context, queue }: Binding,
  given: string | { tenant?: string; key?: string },
  stray: unknown,
): Lane {
  refuseOptions(stray, 'lane', NAME_IT_WHOLE);
  const { store, patiently } = context;
  const { tenant = '', key = '' } = check(laneName, typeof given === 'string' ? { key: given } : given, 'lane');
  const set = async (call: string, stray: unknown, patch: Parameters<typeof store.setLane>[2]) => {
    refuseOptions(stray, call, NAME_IT_WHOLE);
    await patiently(() => store.setLane(queue, { tenant, key }, patch));
  };
  return {
    pause: (stray?: unknown) => set('pause', stray, { paused: true }),
    resume: (stray?: unknown) => set('resume', stray, { paused: false }),
    async override(limits, stray?: unknown) {
      const override = limits === null ? {} : toGateLimits(check(laneLimits, limits, 'override'));
      await set('override', stray, { override: Object.keys(override).length > 0 ? override : null });
    },
    async policy() {
      const [{ perLane }, [stored]] = await Promise.all([
        patiently(() => store.getControl(queue)),
        patiently(() => store.lanes(queue, { tenant, key, limit: 1 })),
      ]);
      const override = stored?.override;
      const inForce = limitsInForce(limitsOfLane({ tenant, key, override }, perLane));
      return { ...inForce, paused: stored?.paused ?? false, override: override && fromGateLimits(override) };
    },
  };
}

export async function lanes({ context, queue }: Binding, given: LanesOptions = {}): Promise<LanePage> {
  const { store, patiently } = context;
  const { tenant, limit, cursor } = check(lanesOptions, given, 'lanes');
  const after = cursor === undefined ? undefined : readCursor(cursor);
  const [control, found] = await Promise.all([
    patiently(() => store.getControl(queue)),
    patiently(() => store.lanes(queue, { tenant, after, limit: limit + 1 })),
  ]);
  const last = found.length > limit ? found[limit - 1] : undefined;
  return {
    lanes: found.slice(0, limit).map((stored) => describeLane(stored, control, store.now())),
    cursor: last && Buffer.from(`${last.tenant}\n${last.key}`).toString('base64url'),
  };
}

function readCursor(cursor: string): LaneName {
  const [, tenant, key] = /^([^\n\0]*)\n([^\0]*)$/.exec(Buffer.from(cursor, 'base64url').toString()) ?? [];
  if (tenant === undefined || key === undefined) throw invalid('lanes: cursor is not one that lanes gave.');
  return { tenant, key };
}
