import { NEVER } from '../model/gate.ts';
import { adopt, type Policy } from '../model/policy.ts';
import type { Claim } from '../store/contract.ts';
import { Chore } from './chore.ts';
import type { Context } from './context.ts';
import { readRules } from './controls.ts';
import { pruneStep } from './retention.ts';
import { Scheduler } from './scheduler.ts';
import { sweep } from './sweep.ts';

/** What a queue needs done beside its jobs. Every worker does it, and the store's fences make that safe. */
export class Upkeep {
  /** The latest policy that any worker published. */
  policy: Policy;
  readonly #context: Context;
  readonly #rules: Chore;
  readonly #sweep: Chore;
  readonly #chores: Chore[];
  #controlVersion = -1;

  /** `wake` is called when upkeep may have made a job claimable. */
  constructor(context: Context, queue: string, own: Policy, wake: () => void) {
    this.policy = own;
    this.#context = context;
    const scheduler = new Scheduler(context, queue);
    const chore = (name: string, step: () => Promise<number>) => new Chore(context, { queue, chore: name }, step);
    const schedules = chore('schedules', () => scheduler.step());
    const retention = chore('retention', () => pruneStep(context, queue, this.policy));
    this.#sweep = chore('sweep', async () => {
      if ((await sweep(context, queue, this.policy)) > 0) wake();
      return NEVER;
    });
    this.#rules = chore('rules', async () => {
      const { policy, version } = await readRules(context, queue);
      this.policy = adopt(policy, own);
      this.#controlVersion = version;
      scheduler.forget();
      void retention.run();
      await schedules.run();
      return NEVER;
    });
    this.#chores = [this.#rules, this.#sweep, schedules, retention];
  }

  get busy(): boolean {
    return this.#chores.some((chore) => chore.busy);
  }

  start(): Promise<void> {
    return this.#rules.run();
  }

  /** Each claim says what is due, so an idle worker asks nothing else. */
  notice({ controlVersion, overdueAt }: Claim): void {
    if (controlVersion !== this.#controlVersion) void this.#rules.run();
    if (overdueAt <= this.#context.store.now() && !this.#sweep.busy) void this.#sweep.run();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#chores.map((chore) => chore.stop()));
  }
}
