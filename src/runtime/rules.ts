import { hasLimits } from '../model/gate.ts';
import { adopt, gateLimitsOf, type Layers, type Policy, readLayers } from '../model/policy.ts';
import type { GatePatch } from '../store/contract.ts';
import type { Context } from './context.ts';
import { requireFlows } from './rewrite.ts';

export interface Rules extends Layers {
  paused: boolean;
}

export interface StoredRules extends Rules {
  version: number;
  /** The latest version that may have come with changes to schedules that were not announced one by one. */
  reloadAt: number;
}

/** A release of format 1 announces no schedule. It keeps this field as it finds it, and that gives its writes away. */
interface Stamp {
  stamp?: { version: number; reloadAt: number };
}

export async function readRules({ store, withRetry }: Context, queue: string, tx?: unknown): Promise<StoredRules> {
  const { layers: text, paused, version } = await withRetry(() => store.getControl(queue, tx), tx);
  const { stamp, ...layers }: Layers & Stamp = readLayers(text);
  return { ...layers, paused, version, reloadAt: stamp?.version === version ? stamp.reloadAt : version };
}

/** The policy in force for a reader whose own options are `own`. */
export async function readPolicy(context: Context, queue: string, own: Policy, tx?: unknown): Promise<Policy> {
  return adopt((await readRules(context, queue, tx)).policy, own);
}

/** With `reload`, workers also read every schedule again. */
type Change = Partial<Rules> & { reload?: boolean };

/** Changes some of a queue's rules and keeps the rest, and answers with what they were. Every worker then reads them again. */
export async function changeRules(context: Context, queue: string, change: Change): Promise<StoredRules> {
  for (;;) {
    const before = await readRules(context, queue);
    if (await replaceRules(context, queue, before, change)) return before;
  }
}

/** False if the rules are no longer `before`. */
export async function replaceRules(
  context: Context,
  queue: string,
  before: StoredRules,
  change: Change,
): Promise<boolean> {
  const { version, paused, reload, reloadAt, ...layers } = { ...before, ...change };
  const stamp = { version: version + 1, reloadAt: reload ? version + 1 : reloadAt };
  const control = { version, paused, ...gateLimitsOf(layers), layers: JSON.stringify({ ...layers, stamp }) };
  if (hasLimits(control.perTenant)) await requireFlows({ context });
  return context.withRetry(() => context.store.setControl(queue, control));
}

/** To undo what was never set shuts no release out. */
export async function changeTenant(context: Context, queue: string, tenant: string, patch: GatePatch): Promise<void> {
  const { store, withRetry } = context;
  const sets = patch.paused || patch.override;
  if (!sets && (await withRetry(() => store.tenants(queue, { tenant, gated: true, limit: 1 }))).length === 0) return;
  await requireFlows({ context });
  await withRetry(() => store.setTenant(queue, tenant, patch));
}
