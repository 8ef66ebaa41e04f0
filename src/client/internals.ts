import { invalid } from '../model/errors.ts';
import { RaisedAlerts } from '../operations/raised-alerts.ts';
import { Records } from '../store/records.ts';
import type { RunningJob } from '../worker/active-job.ts';
import type { Context } from '../worker/context.ts';
import type { ActiveJob } from '../worker/handler.ts';

export type { Logger } from '../store/opening.ts';
export type { Path, Records, Versioned } from '../store/records.ts';

/** A registered symbol, because the CLI and a user's module may each load their own copy of this package. */
const CONTEXT = Symbol.for('verdictq.context');

export function registerContext(client: object, context: Context): void {
  Object.defineProperty(client, CONTEXT, { value: context });
}

/** What lies behind a client, for this package's own shells and tests. */
export function contextOf(client: object): Context {
  const context: Context | undefined = Object(client)[CONTEXT];
  if (!context) throw invalid('This needs a client: what `await connect()` gives.');
  return context;
}

/** Calls the latest `listener` when the run is aborted, or at once if it has been. It spares a hot path the making of `job.signal`. */
export function whenAborted(job: ActiveJob, listener: (reason: Error) => void): void {
  (job as RunningJob).whenAborted(listener);
}

/** All that webhooks and notifications may use beside a queue. None of it shows which store is behind. */
export function servicesOf(client: object) {
  const context = contextOf(client);
  return {
    records: <Value>(root: string) => new Records<Value>(context, root),
    now: () => context.store.now(),
    liveWorkers: (queue: string) => context.presence.live(queue),
    alerts: new RaisedAlerts(context),
    logger: context.logger,
    /** `hook` runs once the client's workers have stopped, while the store is still open. */
    beforeClose: (hook: () => unknown) => void context.beforeClose.add(hook),
  };
}

export type Services = ReturnType<typeof servicesOf>;
