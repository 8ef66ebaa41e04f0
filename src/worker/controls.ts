import { adopt, gateLimitsOf, type Layers, type Policy, readLayers } from '../model/policy.ts';
import type { Context } from './context.ts';

export interface Rules extends Layers {
  paused: boolean;
}

export async function readRules({ store, patiently }: Context, queue: string): Promise<Rules & { version: number }> {
  const { layers, paused, version } = await patiently(() => store.getControl(queue));
  return { ...readLayers(layers), paused, version };
}

/** The policy in force for a reader whose own options are `own`. */
export async function readPolicy(context: Context, queue: string, own: Policy): Promise<Policy> {
  return adopt((await readRules(context, queue)).policy, own);
}

/** Changes some of a queue's rules and keeps the rest. Every worker then reads the rules and the schedules again. */
export async function changeRules(context: Context, queue: string, change: Partial<Rules>): Promise<void> {
  for (let stored = false; !stored; ) {
    const { version, paused, ...layers } = { ...(await readRules(context, queue)), ...change };
    const control = { version, paused, ...gateLimitsOf(layers), layers: JSON.stringify(layers) };
    stored = await context.patiently(() => context.store.setControl(queue, control));
  }
}
