import { invalid } from '../model/errors.ts';
import type { History } from '../model/history.ts';
import { type StoredJob, strongest } from '../model/job.ts';
import { classified, type Outcome, outcomeOf } from '../model/outcome.ts';
import type { Policy } from '../model/policy.ts';
import { describeIssues, type Schema } from '../model/schema.ts';
import { stableId } from '../model/stable-id.ts';
import { Marked, Undeliverable } from '../model/verdict.ts';
import { type RunControls, RunningJob } from './active-job.ts';
import type { Context } from './context.ts';
import { type ActiveJob, type Bundle, type Handler, RunAborted, type WorkSettings } from './handler.ts';
import type { HeldClaim } from './held-claim.ts';
import { RunSpan, tracer } from './tracing.ts';

/** What a run needs from its worker. */
export interface RunHost {
  readonly context: Context;
  readonly queue: string;
  readonly settings: WorkSettings;
  readonly schema: Schema | undefined;
  readonly policy: Policy;
  /** The run needs its slot no longer, and its ending can be written. */
  ended(run: Run): void;
}

/** `unstarted` is handed back, and `abandoned` has lost its lease, so nothing is written. */
export type Ending = Outcome | 'unstarted' | 'expired' | 'abandoned';

/** One call of the handler. It decides how the call ended; the settler writes that. */
export class Run implements RunControls {
  readonly claim: HeldClaim;
  readonly evidence: RunControls['evidence'] = {};
  ending: Ending | undefined;
  /** Members of a bundle that the handler did not get, each with its own ending. */
  leftOut: Map<string, Ending> | undefined;
  /** The job that the handler got. */
  job: ActiveJob | undefined;
  readonly #host: RunHost;
  #controller: AbortController | undefined;
  #span: RunSpan | undefined;
  #onAbort: ((reason: RunAborted) => void) | undefined;
  #reason: RunAborted | undefined;
  #cancelTimeout: (() => void) | undefined;

  constructor(host: RunHost, claim: HeldClaim) {
    this.#host = host;
    this.claim = claim;
  }

  /** Made on first use, since most handlers never look and a controller is costly. */
  get signal(): AbortSignal {
    // A handler that blocked the event loop past its lease must not wait for a timer to learn of it.
    if (!this.ending && this.claim.lapsed) this.abandon();
    this.#controller ??= new AbortController();
    if (this.#reason) this.#controller.abort(this.#reason);
    return this.#controller.signal;
  }

  /** The id of the newest job that gets the handler's verdict. */
  get spokesman(): string | undefined {
    return (this.job?.bundle?.jobs.findLast(({ id }) => !this.leftOut?.has(id)) ?? this.job)?.id;
  }

  whenAborted(listener: (reason: RunAborted) => void): void {
    if (!this.ending && this.claim.lapsed) this.abandon();
    if (this.#reason) listener(this.#reason);
    else this.#onAbort = listener;
  }

  start(handler: Handler): void {
    if (this.ending) return;
    if (this.claim.lapsed) {
      this.handBack();
      return;
    }
    const { timers } = this.#host.context;
    const { timeout } = this.#host.policy;
    this.#cancelTimeout = timers.after(timeout, () => {
      this.#fail(this.#abort('timeout', `The run took longer than its timeout of ${timeout} ms`));
    });
    const active = tracer();
    this.#span = active && new RunSpan(active, this.#host.queue, this.claim.jobs);
    const executing = this.#span ? this.#span.within(() => this.#execute(handler)) : this.#execute(handler);
    executing.catch((error) => this.#fail(error));
  }

  handBack(): void {
    this.#end('unstarted');
  }

  /** The handler may still return, and then the job succeeds. */
  cancel(): void {
    if (this.job) this.#abort('cancelled', 'The job was cancelled');
    else this.handBack();
  }

  /** The grace period is over. */
  interrupt(): void {
    if (!this.job) this.handBack();
    if (this.ending) return;
    const reason = this.#abort('shutdown', 'The worker stopped, and the run outlasted its grace period');
    this.#conclude({ ...outcomeOf(reason), verdict: 'interrupted' });
  }

  abandon(): void {
    if (!this.job) this.handBack();
    if (this.ending) return;
    // The ending comes first, so that a listener on the signal finds the run over.
    this.#end('abandoned');
    this.#abort('lease_lost', 'The lease ran out, so another worker may have the job');
  }

  async amend(id: string, change: (history: History) => History): Promise<void> {
    if (!this.ending && !this.claim.lapsed && (await this.claim.amend(id, change))) return;
    this.abandon();
    throw this.#reason ?? new RunAborted('lease_lost', 'The run is over, so it can write no more');
  }

  async #execute(handler: Handler): Promise<void> {
    const { context, queue, policy, schema, settings } = this.#host;
    const { startedAt } = this.claim.lease;
    let members = this.claim.jobs
      .filter((job) => !job.expiresAt || job.expiresAt > startedAt || this.#leaveOut(job, 'expired'))
      .map((job) => new RunningJob(this, queue, job, policy));
    if (schema) members = await this.#parsed(members, schema);
    const job = members.at(-1);
    if (!job || this.ending) return this.handBack();

    if (job.bundleId) job.bundle = this.#bundleOf(members);
    this.job = job;
    const layers = context.middleware.length + settings.middleware.length;
    const result = await (layers === 0
      ? handler(job)
      : wrapped(handler, [...context.middleware, ...settings.middleware], job));
    if (result instanceof Marked) throw result;
    this.#conclude({ verdict: 'succeeded', result });
  }

  #bundleOf(members: RunningJob[]): Bundle {
    const stillIn = () => members.flatMap(({ id }) => (this.leftOut?.has(id) ? [] : id));
    let name: string | undefined;
    return {
      // Receivers drop a repeated id, so a part of a bundle must not share its id with another part.
      get id() {
        name ??= stableId(...stillIn());
        return name;
      },
      // Plain copies, so that the job can be turned into JSON.
      jobs: members.map(({ attempt: _, bundle: __, ...member }) => member),
      leaveOut: (memberId, error) => {
        if (!members.some((member) => member.id === memberId))
          throw invalid('leaveOut: that id is not in this bundle.');
        if (!this.ending) this.#leaveOut({ id: memberId }, outcomeOf(error));
        name = undefined;
      },
    };
  }

  async #parsed(members: RunningJob[], schema: Schema): Promise<RunningJob[]> {
    const valid: RunningJob[] = [];
    for (const member of members) {
      try {
        const result = await schema['~standard'].validate(member.data);
        if (result.issues) throw new Error(describeIssues(result.issues, 'data'));
        member.data = result.value;
        valid.push(member);
      } catch (cause) {
        const message = `The stored data fails the queue's schema. ${outcomeOf(cause).error?.message}`;
        this.#leaveOut(member, outcomeOf(new Undeliverable(message, { code: 'invalid_data' })));
      }
    }
    return valid;
  }

  #leaveOut({ id }: Pick<StoredJob, 'id'>, ending: Ending): false {
    this.leftOut ??= new Map();
    this.leftOut.set(id, ending);
    return false;
  }

  #fail(thrown: unknown): void {
    if (this.ending) return;
    const outcome = outcomeOf(thrown);
    this.#conclude(this.#classified(outcome) ?? outcome);
  }

  #classified(outcome: Outcome): Outcome | undefined {
    const { settings, context, queue } = this.#host;
    if (!settings.classify || !this.job) return undefined;
    try {
      const answer: unknown = settings.classify(outcome.thrown, this.job);
      if (answer instanceof Promise) answer.catch(() => {});
      const decided = answer == null ? outcome : classified(outcome, answer);
      if (!decided) throw new Error('It must answer at once with a verdict, { verdict }, or undefined.');
      return decided;
    } catch (err) {
      context.logger.error({ err, queue, id: this.job.id }, `classify failed, so the error's own verdict stands`);
      return undefined;
    }
  }

  #conclude(outcome: Outcome): void {
    if (this.claim.lapsed) this.abandon();
    outcome.sent = strongest(outcome.sent, this.evidence.sent);
    outcome.detail = this.evidence.detail;
    outcome.stepped = this.evidence.stepped;
    this.#end(outcome);
  }

  #end(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    this.#cancelTimeout?.();
    this.#span?.end(ending);
    this.#host.ended(this);
  }

  /** The signal keeps its first reason. */
  #abort(code: RunAborted['code'], message: string): RunAborted {
    const reason = new RunAborted(code, message);
    this.#reason ??= reason;
    this.#controller?.abort(this.#reason);
    this.#onAbort?.(this.#reason);
    this.#onAbort = undefined;
    return reason;
  }
}

async function wrapped(
  handler: Handler,
  [outer, ...inner]: WorkSettings['middleware'],
  job: ActiveJob,
): Promise<unknown> {
  return outer ? outer(job, () => wrapped(handler, inner, job)) : handler(job);
}
