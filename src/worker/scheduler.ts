import { NEVER } from '../model/gate.ts';
import { newId } from '../model/id.ts';
import { type CheckedJobOptions, newJob } from '../model/new-job.ts';
import { dueTicks, type Timing } from '../model/schedule.ts';
import { type Path, Records } from '../store/records.ts';
import type { Context } from './context.ts';

export interface StoredSchedule {
  name: string;
  timing: Timing;
  /** Missing once a cron has no more ticks. */
  nextAt?: number;
  data: string;
  job: CheckedJobOptions;
  delivery?: true;
  /** Ticks that one worker has won and is adding. If it dies, another adds the same ids. */
  owed?: { at: number; jobs: { id: string; tick: number }[] };
}

export function scheduleRecords(context: Context): Records<StoredSchedule> {
  return new Records(context, 'schedules');
}

export function schedulePath(queue: string, { name, job }: { name: string; job: { tenant?: string } }): Path {
  return [queue, job.tenant ?? '', name];
}

/** How long the winner of a tick has to add its job before another worker does. */
const TAKEOVER = 5000;
const RECHECK = 100;
const AFTER_FAULT = 5000;

/** Turns the ticks of a queue's schedules into jobs. Every worker runs one, and a compare-and-set picks the winner of each tick. */
export class Scheduler {
  readonly #context: Context;
  readonly #queue: string;
  readonly #records: Records<StoredSchedule>;
  readonly #watchedSince: number;
  #agenda: { path: Path; at: number }[] | undefined;

  constructor(context: Context, queue: string) {
    this.#context = context;
    this.#queue = queue;
    this.#records = scheduleRecords(context);
    this.#watchedSince = context.store.now();
  }

  /** The next step reads the schedules again. */
  forget(): void {
    this.#agenda = undefined;
  }

  /** Answers in how long the next tick comes. */
  async step(): Promise<number> {
    const { store, logger } = this.#context;
    let soonest = NEVER;
    for (const entry of this.#agenda ?? (await this.#load())) {
      if (entry.at <= store.now()) {
        entry.at = await this.#fire(entry.path).catch((err) => {
          logger.error({ err, queue: this.#queue, schedule: entry.path.at(-1) }, 'A schedule could not fire');
          return store.now() + AFTER_FAULT;
        });
      }
      soonest = Math.min(soonest, entry.at);
    }
    return soonest - store.now();
  }

  async #load(): Promise<{ path: Path; at: number }[]> {
    const agenda: { path: Path; at: number }[] = [];
    // Set first, so that a `forget` during the scan is not undone by its end.
    this.#agenda = agenda;
    try {
      for await (const { key, value } of this.#records.scanText([this.#queue])) {
        try {
          const schedule: StoredSchedule = JSON.parse(value);
          agenda.push({
            path: schedulePath(this.#queue, schedule),
            at: schedule.owed ? 0 : (schedule.nextAt ?? NEVER),
          });
        } catch (err) {
          this.#context.logger.error({ err, queue: this.#queue, record: key }, 'A stored schedule cannot be read');
        }
      }
    } catch (error) {
      this.forget();
      throw error;
    }
    return agenda;
  }

  /** Answers when to look at the schedule again. */
  async #fire(path: Path): Promise<number> {
    const stored = await this.#records.get(path);
    if (!stored) return NEVER;
    const now = this.#context.store.now();
    let schedule = stored.value;
    if (schedule.owed && now < schedule.owed.at + TAKEOVER) return now + RECHECK;
    if (!schedule.owed) {
      if (schedule.nextAt === undefined || schedule.nextAt > now) return schedule.nextAt ?? NEVER;
      const { ticks, nextAt } = dueTicks(schedule.timing, schedule.nextAt, { now, watchedSince: this.#watchedSince });
      schedule = { ...schedule, nextAt, owed: { at: now, jobs: ticks.map((tick) => ({ id: newId(now), tick })) } };
      if (!(await this.#records.put(path, schedule, { version: stored.version }))) return now + RECHECK;
    }
    await this.#pay(path, schedule, now);
    return schedule.nextAt ?? NEVER;
  }

  async #pay(path: Path, { owed, data, job, delivery }: StoredSchedule, now: number): Promise<void> {
    const { store, patiently } = this.#context;
    const jobs =
      owed?.jobs.map(({ id, tick }) => ({ ...newJob(data, { ...job, runAt: tick }, { delivery }, now), id })) ?? [];
    if (jobs.length > 0) await patiently(() => store.add(this.#queue, jobs));
    await this.#records.update(path, (latest) =>
      latest && latest.owed?.at === owed?.at ? { ...latest, owed: undefined } : undefined,
    );
  }
}
