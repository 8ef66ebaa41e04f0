import type { EventEmitter } from 'node:events';
import type { Status, StoredJob } from '../model/job.ts';
import type { Verdict } from '../model/verdict.ts';
import type { Store } from '../store/contract.ts';
import type { Logger } from '../store/opening.ts';
import type { Patient } from '../store/persist.ts';
import type { Middleware } from './handler.ts';
import type { Presence } from './presence.ts';
import type { SoloPermit } from './solo-permit.ts';
import type { Timers } from './timers.ts';
import type { QueueWorker } from './worker.ts';

/** A verdict or an expiry that this client has written. */
export interface Settled {
  queue: string;
  /** As it was before. */
  job: StoredJob;
  next: Status;
  /** Missing for an expiry. */
  verdict?: Verdict;
}

/** What all the parts of one client share. */
export interface Context {
  readonly store: Store;
  /** Repeats a store call through a short outage, and refuses it once the client is closed. */
  readonly patiently: Patient;
  /** For how long. */
  readonly timeout: number;
  readonly timers: Timers;
  readonly logger: Logger;
  /** The longest that an idle worker goes without asking the store. */
  readonly poll: number;
  readonly middleware: Middleware[];
  readonly events: EventEmitter<{ settled: [Settled] }>;
  readonly workers: Set<QueueWorker>;
  readonly presence: Presence;
  readonly soloPermit: SoloPermit;
  /** Each runs once the workers have stopped, while the store is still open. */
  readonly beforeClose: Set<() => unknown>;
}
