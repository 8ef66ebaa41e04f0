import { newId } from '../model/id.ts';
import type { NewJob } from '../model/job.ts';
import { fromGateLimits } from '../model/limits.ts';
import { adopt, DEFAULT_POLICY, gateLimitsOf } from '../model/policy.ts';
import { everyLane } from '../worker/backlog.ts';
import type { Context } from '../worker/context.ts';
import { readRules } from '../worker/controls.ts';
import { FORMAT, JOB_FIELDS, LOCAL_ROOTS, noTransfers, type TransferCounts, VERSION } from './transfer-format.ts';
import { jobsInOrder, portable } from './transfer-jobs.ts';

export interface Exported extends TransferCounts {
  /** Running jobs, which the export gives an `interrupted` run. */
  interrupted: number;
}

/** One namespace as the lines of an export. It changes nothing in the store, and is no snapshot of one in use. */
export class Export {
  /** So far. */
  readonly counts: Exported = { ...noTransfers(), interrupted: 0 };
  readonly #context: Context;
  readonly #namespace: string;

  constructor(context: Context, namespace: string) {
    this.#context = context;
    this.#namespace = namespace;
  }

  /** Some lines at a time, without their line breaks. */
  async *lines(): AsyncGenerator<string[]> {
    for await (const entries of this.#entries()) yield entries.map((entry) => JSON.stringify(entry));
  }

  async *#entries(): AsyncGenerator<object[]> {
    const { store, patiently } = this.#context;
    const now = store.now();
    yield [{ format: FORMAT, version: VERSION, id: newId(now), namespace: this.#namespace, exportedAt: new Date(now) }];
    // Records go first: a delivery that arrived before its endpoint would be parked.
    yield* this.#records();
    for (const queue of await patiently(() => store.queues())) yield* this.#queue(queue);
    const { queues, lanes, jobs, records } = this.counts;
    yield [{ type: 'end', entries: queues + lanes + jobs + records }];
  }

  async *#records(): AsyncGenerator<object[]> {
    for await (const page of this.#context.store.scanRecords('', {})) {
      const carried = page.filter(({ key }) => !LOCAL_ROOTS.has(key.split('.', 1)[0] ?? ''));
      this.counts.records += carried.length;
      yield carried.map(({ key, value }) => ({ type: 'record', key, value }));
    }
  }

  async *#queue(queue: string): AsyncGenerator<object[]> {
    const context = this.#context;
    const { paused, policy, override } = await readRules(context, queue);
    this.counts.queues += 1;
    yield [{ type: 'queue', queue, paused, policy, override }];

    const ordering = { ordered: gateLimitsOf({ policy, override }).perLane.ordered, heads: new Set<string>() };
    for await (const lane of everyLane(context, queue)) {
      if (lane.head) ordering.heads.add(lane.head);
      ordering.ordered ||= lane.override?.ordered ?? false;
      if (!lane.paused && !lane.override) continue;
      this.counts.lanes += 1;
      const name = { tenant: lane.tenant || undefined, key: lane.key || undefined };
      yield [
        { type: 'lane', queue, ...name, paused: lane.paused, override: lane.override && fromGateLimits(lane.override) },
      ];
    }

    const inForce = adopt(policy, DEFAULT_POLICY);
    for await (const jobs of jobsInOrder(context, queue, ordering)) {
      const now = context.store.now();
      this.counts.jobs += jobs.length;
      this.counts.interrupted += jobs.filter(({ lease }) => lease).length;
      yield jobs.map((job) => ({ type: 'job', queue, job: fieldsInUse(portable(job, ordering, inForce, now)) }));
    }
  }
}

function fieldsInUse(job: NewJob): object {
  const used: Record<string, unknown> = {};
  for (const field of JOB_FIELDS) if (job[field]) used[field] = job[field];
  return used;
}
