import { invalid } from '../model/errors.ts';
import { type History, MAX_NOTE_BYTES, MAX_STEPS_BYTES, readHistory } from '../model/history.ts';
import { type Sent, type StoredJob, strongest } from '../model/job.ts';
import { encodeJson } from '../model/json.ts';
import { check, name as stepName } from '../model/options.ts';
import type { Policy } from '../model/policy.ts';
import { PermanentFailure } from '../model/verdict.ts';
import { JobView } from '../model/view.ts';
import { type ActiveJob, noteOptions } from './handler.ts';

/** What a handler's job needs from its run. */
export interface RunControls {
  readonly evidence: { sent?: Sent; detail?: unknown; stepped?: boolean };
  readonly signal: AbortSignal;
  whenAborted(listener: (reason: Error) => void): void;
  /** Rejects with the signal's reason if the lease is gone or the run is over. */
  amend(id: string, change: (history: History) => History): Promise<void>;
}

/** The handler's side of a run. Its members are getters, so that a handler pays only for those it uses and may destructure them. */
export class RunningJob extends JobView implements ActiveJob {
  readonly attempt: number;
  bundle: ActiveJob['bundle'];
  readonly #run: RunControls;
  readonly #history: string;
  #steps: NonNullable<History['steps']> | undefined;
  #progress: unknown;
  #nextReport: Promise<void> | undefined;

  constructor(run: RunControls, queue: string, job: StoredJob, policy: Policy) {
    super(queue, job, policy, job.changedAt);
    this.attempt = this.attempts + 1;
    this.#run = run;
    this.#history = job.history;
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  /** Internal: what a listener on `signal` would do, without the cost of making one. A later listener replaces an earlier. */
  whenAborted(listener: (reason: Error) => void): void {
    this.#run.whenAborted(listener);
  }

  get note(): ActiveJob['note'] {
    return (note) => {
      const { evidence } = this.#run;
      const { sent, detail } = check(noteOptions, note, 'job.note');
      evidence.sent = strongest(evidence.sent, sent);
      if (detail === undefined) return;
      try {
        evidence.detail = JSON.parse(encodeJson(detail, 'detail', MAX_NOTE_BYTES));
      } catch (error) {
        // A note often follows the real work, which a throw from here would repeat.
        evidence.detail = { dropped: String(error instanceof Error ? error.message : error).slice(0, 300) };
      }
    };
  }

  get report(): ActiveJob['report'] {
    return (progress) => {
      this.#progress = JSON.parse(encodeJson(progress, 'progress', MAX_NOTE_BYTES));
      this.#nextReport ??= this.#run
        .amend(this.id, (history) => {
          this.#nextReport = undefined;
          return { ...history, progress: this.#progress };
        })
        // Progress is not worth a failed run, and the signal tells of a lost lease.
        .catch(() => {});
      return this.#nextReport;
    };
  }

  get step(): ActiveJob['step'] {
    return async <Result>(name: string, work: () => Result | Promise<Result>) => {
      check(stepName, name, 'job.step: the name');
      if (typeof work !== 'function') throw invalid('job.step: the second argument must be a function.');
      this.#steps ??= readHistory(this.#history).steps ?? [];
      const done = this.#steps.find((step) => step.name === name) ?? (await this.#perform(name, work));
      return structuredClone(done.result) as Result;
    };
  }

  async #perform(name: string, work: () => unknown): Promise<{ result?: unknown }> {
    this.#run.signal.throwIfAborted();
    const result = await work();
    this.#run.evidence.stepped = true;
    const step = this.#storable(name, result);
    const steps = [...(this.#steps ?? []), step];
    this.#steps = steps;
    await this.#run.amend(this.id, (history) => ({ ...history, steps }));
    return step;
  }

  #storable(name: string, result: unknown): { name: string; result?: unknown } {
    try {
      const step = {
        name,
        result: result === undefined ? undefined : JSON.parse(encodeJson(result, 'its result', MAX_STEPS_BYTES)),
      };
      encodeJson([...(this.#steps ?? []), step], 'the sum of all steps', MAX_STEPS_BYTES);
      return step;
    } catch (cause) {
      // Every retry would do the step's work again and end here.
      const reason = cause instanceof Error ? cause.message : '';
      throw new PermanentFailure(`Step '${name}' ran, but cannot be stored: ${reason}`, {
        code: 'step_not_storable',
        cause,
      });
    }
  }
}
