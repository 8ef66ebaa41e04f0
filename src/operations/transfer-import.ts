import type { NewJob } from '../model/job.ts';
import { toGateLimits } from '../model/limits.ts';
import { Records } from '../store/records.ts';
import type { Context } from '../worker/context.ts';
import { changeRules, readRules } from '../worker/controls.ts';
import { type EntryOf, IMPORTS_ROOT, noTransfers, type TransferCounts } from './transfer-format.ts';
import { type EntryBatch, type ExportFile, readExport } from './transfer-reading.ts';

export interface Imported extends TransferCounts {
  /** Jobs and records that the store had already, and keeps as they were. */
  present: number;
  /** Jobs that were left out, because another holds their `idempotencyKey` or `unique` name. */
  conflicts: number;
  /** Entries that an earlier import of this same file had dealt with. */
  doneBefore: number;
}

type OnProgress = (entries: number) => void;

/** An export that has been read to its end and found whole. Nothing else can be imported. */
export class Import {
  /** What the file holds. */
  readonly contents: TransferCounts;
  readonly #file: ExportFile;

  private constructor(file: ExportFile, contents: TransferCounts) {
    this.#file = file;
    this.contents = contents;
  }

  static async check(file: ExportFile, onProgress?: OnProgress): Promise<Import> {
    const contents = noTransfers();
    let read = 0;
    for await (const { entries } of readExport(file)) {
      for (const { type } of entries) contents[`${type}s`] += 1;
      read += entries.length;
      onProgress?.(read);
    }
    return new Import(file, contents);
  }

  /**
   * Adds what the store lacks, and overwrites nothing. The store remembers how far this file has come, so a repeat
   * neither runs a job again that has since been pruned nor undoes a resume. `again` disregards that.
   */
  async into(
    context: Context,
    { again, onProgress }: { again?: boolean; onProgress?: OnProgress } = {},
  ): Promise<Imported> {
    const marks = new Records<{ entries: number }>(context, IMPORTS_ROOT);
    const writer = new Writer(context);
    let done: number | undefined;
    let read = 0;
    for await (const { exportId, entries } of readExport(this.#file)) {
      done ??= again ? 0 : ((await marks.get([exportId]))?.value.entries ?? 0);
      const fresh = entries.slice(Math.max(0, done - read));
      read += entries.length;
      writer.counts.doneBefore += entries.length - fresh.length;
      if (fresh.length > 0) {
        await writer.write(fresh);
        await marks.put([exportId], { entries: read });
      }
      onProgress?.(read);
    }
    return writer.counts;
  }
}

class Writer {
  readonly counts: Imported = { ...noTransfers(), present: 0, conflicts: 0, doneBefore: 0 };
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Records and rules go before the jobs that depend on them. */
  async write(entries: EntryBatch['entries']): Promise<void> {
    await this.#records(entries.filter((entry) => entry.type === 'record'));
    const jobs = new Map<string, NewJob[]>();
    for (const entry of entries) {
      if (entry.type === 'queue') await this.#rules(entry);
      if (entry.type === 'lane') await this.#lane(entry);
      if (entry.type === 'job' && !jobs.get(entry.queue)?.push(entry.job)) jobs.set(entry.queue, [entry.job]);
    }
    for (const [queue, some] of jobs) await this.#jobs(queue, some);
  }

  async #records(records: EntryOf<'record'>[]): Promise<void> {
    if (records.length === 0) return;
    const { store, patiently } = this.#context;
    const writes = [...new Map(records.map(({ key, value }) => [key, { key, value, version: 0 }])).values()];
    const written = (await patiently(() => store.putRecords(writes))).filter(Boolean).length;
    this.counts.records += written;
    this.counts.present += records.length - written;
  }

  async #rules({ queue, paused, policy, override }: EntryOf<'queue'>): Promise<void> {
    const own = await readRules(this.#context, queue);
    await changeRules(this.#context, queue, {
      ...(paused && { paused }),
      ...(!own.policy && { policy }),
      ...(!own.override && { override }),
    });
    this.counts.queues += 1;
  }

  async #lane({ queue, tenant, key, paused, override }: EntryOf<'lane'>): Promise<void> {
    const { store, patiently } = this.#context;
    const [own] = await patiently(() => store.lanes(queue, { tenant, key, limit: 1 }));
    const patch = {
      ...(paused && { paused }),
      ...(override && !own?.override && { override: toGateLimits(override) }),
    };
    await patiently(() => store.setLane(queue, { tenant, key }, patch));
    this.counts.lanes += 1;
  }

  async #jobs(queue: string, jobs: NewJob[]): Promise<void> {
    const { store, patiently } = this.#context;
    const wanted = jobs.map(({ id }) => id);
    const stored = await patiently(() => store.get(queue, wanted));
    const missing = jobs.filter((_, at) => !stored[at]);
    const ids = missing.length > 0 ? await patiently(() => store.add(queue, missing)) : [];
    const added = missing.filter(({ id }, at) => ids[at] === id).length;
    this.counts.jobs += added;
    this.counts.conflicts += missing.length - added;
    this.counts.present += jobs.length - missing.length;
  }
}
