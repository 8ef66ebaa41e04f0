import { setTimeout as sleep } from 'node:timers/promises';
import { isRetryable, VerdictqError } from '../model/errors.ts';
import type { NewJob } from '../model/job.ts';
import type { Context } from '../worker/context.ts';

export interface Added {
  id: string;
  /** False if `idempotencyKey` or `unique` matched another job, whose id this is. */
  added: boolean;
}

interface Caller {
  jobs: readonly NewJob[];
  resolve(added: Added[]): void;
  reject(error: unknown): void;
}

const RECHECK = 50;
const MAX_JOBS = 2000;
const MAX_CHARACTERS = 4 * 1024 * 1024;

/** Lets concurrent adds to one queue share a write. One write is out at a time, so jobs are stored in the order of the calls. */
export class AddBuffer {
  readonly #context: Context;
  readonly #queue: string;
  #callers: Caller[] = [];
  #flushing: Promise<void> | undefined;

  constructor(context: Context, queue: string) {
    this.#context = context;
    this.#queue = queue;
  }

  /** Settles when every add so far has been answered. */
  get flushed(): Promise<void> | undefined {
    return this.#flushing;
  }

  push(caller: Caller): void {
    this.#callers.push(caller);
    this.#flushing ??= this.#flush();
  }

  /** Writes at once, alone. On SQLite the first write is done before this returns. */
  async write(jobs: readonly NewJob[], tx?: unknown): Promise<Added[]> {
    const { store, patiently } = this.#context;
    const added: Added[] = [];
    for (const chunk of chunks(jobs)) {
      const ids = await patiently(() => store.add(this.#queue, chunk, tx), tx).catch((error) => {
        throw withIds(error, jobs);
      });
      for (const [at, id] of ids.entries()) added.push({ id, added: id === chunk[at]?.id });
    }
    return added;
  }

  async #flush(): Promise<void> {
    do {
      // Not a microtask: a loop of awaited adds on a synchronous store would then starve every timer.
      await new Promise(setImmediate);
      const callers = this.#callers;
      this.#callers = [];
      await this.#serve(callers);
    } while (this.#callers.length > 0);
    this.#flushing = undefined;
  }

  async #serve(callers: Caller[]): Promise<void> {
    const jobs: NewJob[] = [];
    for (const caller of callers) for (const job of caller.jobs) jobs.push(job);
    try {
      const added = await this.write(jobs);
      let at = 0;
      for (const { jobs, resolve } of callers) {
        resolve(added.slice(at, at + jobs.length));
        at += jobs.length;
      }
    } catch (error) {
      const [only] = callers;
      if (only && callers.length === 1 && isUndecided(error)) {
        this.#outwait(only).then(only.resolve, only.reject);
        return;
      }
      if (callers.length === 1 || isRetryable(error)) {
        for (const caller of callers) caller.reject(withIds(error, caller.jobs));
        return;
      }
      // The fault may lie with one job, which must not fail the others.
      const half = Math.ceil(callers.length / 2);
      await this.#serve(callers.slice(0, half));
      await this.#serve(callers.slice(half));
    }
  }

  /** Waits, apart from the other adds, for the open transaction that holds one of this caller's names. */
  async #outwait({ jobs }: Caller): Promise<Added[]> {
    for (const deadline = performance.now() + this.#context.timeout; ; ) {
      await sleep(RECHECK);
      try {
        return await this.write(jobs);
      } catch (error) {
        if (!isUndecided(error) || performance.now() > deadline) throw error;
      }
    }
  }
}

function isUndecided(error: unknown): boolean {
  return error instanceof VerdictqError && error.code === 'CONFLICT';
}

function* chunks(jobs: readonly NewJob[]): Generator<readonly NewJob[]> {
  let start = 0;
  let characters = 0;
  for (let at = 0; at < jobs.length; at++) {
    characters += jobs[at]?.data.length ?? 0;
    if (at + 1 - start < MAX_JOBS && characters < MAX_CHARACTERS && at + 1 < jobs.length) continue;
    yield jobs.slice(start, at + 1);
    start = at + 1;
    characters = 0;
  }
}

function withIds(error: unknown, jobs: readonly NewJob[]): unknown {
  if (!(error instanceof VerdictqError) || error.code !== 'STORE_UNAVAILABLE') return error;
  const { code, message, cause, retryable } = error;
  return new VerdictqError(code, message, { cause, retryable, ids: jobs.map(({ id }) => id) });
}
