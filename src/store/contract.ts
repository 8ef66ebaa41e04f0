import type { Gate, GateEffect, GateLimits } from '../model/gate.ts';
import type { Cause, Counts, FinalState, Kind, NewJob, Sent, State, Status, StoredJob } from '../model/job.ts';

/**
 * The seam between the engine and a store, opened for one namespace. It is mechanical: it knows
 * states, gates and versions, and nothing of verdicts, backoff or deliveries.
 *
 * - A call that cannot reach the store rejects within about five seconds with `STORE_UNAVAILABLE`,
 *   marked `retryable` if waiting may help. The engine does the repeating, so every write must be
 *   safe to send again.
 * - A read sees every write that was acknowledged before it began, from any client.
 * - A `scheduled` job whose `runAt` has come is `ready` to `claim`, `list`, `count`, `survey` and
 *   `lanes`, even with no worker alive. That step changes nothing else on the job, not even its version.
 * - Names and labels hold no NUL or lone surrogate, and a tenant no control character at all.
 * - `tx` is the caller's open transaction. A store that has none refuses it with `UNSUPPORTED`.
 */
export interface Store {
  /** How many claims one worker should keep in flight: 2 hides a network's latency. */
  readonly trips: number;

  /** Whether adds of up to 500 jobs take effect in the order sent, without the first being awaited. */
  readonly pipelined?: boolean;

  /** The store's time, as of its latest reading plus this process's monotonic clock. */
  now(): number;

  /**
   * Stores jobs in order, in any state but `running`, and answers with an id for each. That is the
   * job's own id if it is stored, now or by an earlier send. Otherwise it is the id of the kept job
   * with the same tenant and `idempotencyKey`, or else of the unfinished one with the same tenant and `unique`.
   * If another caller's open transaction holds that key or name, it rejects promptly with `CONFLICT`.
   */
  add(queue: string, jobs: readonly NewJob[], tx?: unknown): Promise<string[]>;

  /** Applies `request.changes` as `write` does, then leases ready jobs. It never waits for one. */
  claim(queue: string, request: ClaimRequest): Promise<Claim>;

  /**
   * Renews each lease that is still held under its token and has not run out, to `length` from now.
   * Answers with the job's version, which a renewal leaves alone, or `undefined` for a lease that is gone.
   * A lease that has run out stays so, which is why the expiry sweep cannot race a renewal.
   */
  extend(
    queue: string,
    leases: readonly { id: string; token: string }[],
    length: number,
  ): Promise<(number | undefined)[]>;

  /**
   * Applies each change if its fence holds, independently of the others. A call names a job at most
   * once. Changes in one call to the members of a bundle take effect together, even through a crash.
   *
   * - Leaving `running` ends the lease and gives back its permit. Staying in `running` keeps both.
   * - From `running` to `ready`, a job returns to the front of its lane. Every other way to `ready` leads to the back.
   * - Becoming final or being deleted frees the job's `unique` name and, for the head of an ordered lane, the lane.
   * - Leaving a final state takes the `unique` name again, or is refused as `taken`.
   */
  write(queue: string, changes: readonly Change[]): Promise<Written[]>;

  /** Running jobs whose lease has run out, and waiting jobs whose `expiresAt` has come. */
  overdue(queue: string, limit: number): Promise<StoredJob[]>;

  get(queue: string, ids: readonly string[]): Promise<(StoredJob | undefined)[]>;

  /** The id of the unfinished job that holds a `unique` name. */
  holder(queue: string, name: { tenant: string; unique: string }): Promise<string | undefined>;

  /** Matching jobs in the order of their ids. Fewer than `limit` means that there are no more. */
  list(queue: string, filter: StoreFilter, page: Page): Promise<StoredJob[]>;

  /** From tallies, at a cost that does not grow with the queue; with `group`, one that grows with the group. */
  count(queue: string, scope: { tenant?: string; group?: string }): Promise<Counts>;

  /** What health needs beside the counts. Without `since`, its cost does not grow with the number of jobs. */
  survey(queue: string, scope: { tenant?: string; since?: number; limit: number }): Promise<Survey>;

  /**
   * Deletes up to `limit` jobs in `state` whose `changedAt` is at or before `before`. Answers with the
   * least `changedAt` left in that state, or `undefined` if no job is.
   */
  prune(queue: string, state: FinalState, before: number, limit: number): Promise<number | undefined>;

  /** The names of the queues that have ever had a job or a control. */
  queues(): Promise<string[]>;

  /** Version 0, with no limits and no pause, until one is written. */
  getControl(queue: string): Promise<Control>;

  /** Stores the control under a new version, if `control.version` is still the stored one. */
  setControl(queue: string, control: Control): Promise<boolean>;

  /**
   * Lanes that hold unfinished jobs, a pause, an override or live gate state, ordered by the bytes of
   * tenant and then key. Any other lane is deleted: at once, or by a claim once its gate state has run out.
   */
  lanes(queue: string, query: LaneQuery): Promise<StoredLane[]>;

  /** `override: null` removes the override. */
  setLane(
    queue: string,
    lane: LaneName,
    patch: { paused?: boolean; override?: Partial<GateLimits> | null },
  ): Promise<void>;

  /**
   * Calls `listener` soon after any client adds to the queue, makes a job wait, frees a permit that a
   * job waits for, or sets a control or lane. It is a hint: workers also poll. Returns how to stop.
   */
  watch(queue: string, listener: () => void): () => void;

  getRecords(keys: readonly string[], tx?: unknown): Promise<(StoredRecord | undefined)[]>;

  /** Applies each write independently. A call names a key at most once. Answers with whether each was applied. */
  putRecords(writes: readonly RecordWrite[], tx?: unknown): Promise<boolean[]>;

  /** The records under `prefix`, which ends in a dot or is '' for all, in the byte order of their keys, in pages that are not empty. */
  scanRecords(
    prefix: string,
    range: { after?: string; reverse?: boolean },
    tx?: unknown,
  ): AsyncIterable<StoredRecord[]>;

  /** Checks the settings on which the promises depend. */
  diagnose(): Promise<Finding[]>;

  /** Returns within about five seconds, even with the server gone, and leaves no handle open. */
  close(): Promise<void>;
}

export interface Change {
  /** The job as it was read or claimed. Its `version` is the fence, so a store may trust its other fields. */
  job: StoredJob;
  /** If given, the job must also be running under this lease token. */
  token?: string;
  /** `null` deletes the job. Only a running job may be given the state `running`, and then only `history` differs. */
  next: Status | null;
  /** For the job's lane. It applies only if this change gives back a permit. */
  effect?: GateEffect;
}

/** The job's new version (any number for a deletion), or why nothing changed. A missing job is `stale`. */
export type Written = number | 'stale' | 'taken';

/**
 * Lanes take turns, one run at a time, under the queue's gate and each lane's own. Within a lane,
 * higher priority goes first, then whatever became ready first. A closed lane costs a claim nothing.
 *
 * An ordered lane ignores priority. The job that it last gave out is its head, and until that job is
 * final or deleted, the lane gives out no other.
 *
 * A job with a `bundle` name takes waiting jobs with it, due or not, from any lane: those with its
 * `bundleId` if it has one; otherwise the oldest with its tenant and name and no `bundleId`, up to
 * `maxBundle` in all, which then get its id as their `bundleId`. They share its one permit.
 */
export interface ClaimRequest {
  changes: readonly Change[];
  /** The most runs to give out; a bundle is one. With 0, the claim only writes and reports. */
  limit: number;
  token: string;
  worker: string;
  lease: number;
  maxBundle: number;
  /** Whether one of the runs may be a `solo` job, which then goes first. No other claim gives one out. */
  solo: boolean;
  /**
   * This request was sent before and its reply was lost. If jobs are running under its token, the
   * answer is those jobs, with a fresh lease and a new version, and no others.
   */
  repeat: boolean;
}

export interface Claim {
  written: Written[];
  /**
   * As they now are: `running`, with `lease`, and with `changedAt` and `lease.startedAt` at the store's time.
   * A lane's jobs come in their order in line, since a worker starts them as they come.
   */
  jobs: StoredJob[];
  /**
   * When time alone may next make a job claimable, or `NEVER`. It may be early, never late. It is not
   * after now if the claim stopped early to bound its work, as it may once it has gathered 1,000 jobs.
   */
  nextAt: number;
  /** When `overdue` may next find something, or `NEVER`. It may be early, never late. */
  overdueAt: number;
  /** Whether a `solo` job is ready. */
  soloWaiting: boolean;
  /** The version of the queue's control. */
  controlVersion: number;
}

/** Every field that is given must match. For `tenant` and `key`, '' matches the jobs that have none. */
export interface StoreFilter {
  states?: readonly State[];
  tenant?: string;
  key?: string;
  group?: string;
  bundleId?: string;
  kind?: Kind;
  cause?: Cause;
  code?: string;
  fingerprint?: string;
  sent?: Sent;
  /** On `changedAt`; both ends count. */
  since?: number;
  until?: number;
}

export interface Page {
  limit: number;
  /** Continue past this id. */
  after?: string;
  reverse?: boolean;
}

export interface Survey {
  /** The least `runAt` among the jobs next in line at each priority of each lane; a store may sample 1,000 lanes. */
  oldestReadyAt: number | undefined;
  /** The `limit` largest groups of jobs with one `fingerprint`, counting those with `failedAt` at or after `since`. */
  failures: FailureTally[];
}

export interface FailureTally {
  fingerprint: string;
  count: number;
  /** How many are not `tried`. */
  neverTried: number;
  /** The least `failedAt`. */
  firstSeen: number;
  /** The job with the greatest `failedAt`. */
  latest: Pick<StoredJob, 'id' | 'code' | 'message' | 'failedAt'> & { kind: Kind };
}

export interface Control {
  version: number;
  paused: boolean;
  /** For the queue's own gate, which uses `maxRunning` and the rate. */
  limits: GateLimits;
  perLane: GateLimits;
  /** The encoded layers that the limits came from, which a store never parses. */
  layers: string;
}

export interface LaneName {
  tenant: string;
  key: string;
}

export interface LaneQuery {
  tenant?: string;
  /** Only with `tenant`. */
  key?: string;
  after?: LaneName;
  limit: number;
}

export interface StoredLane extends LaneName, Gate {
  override: Partial<GateLimits> | undefined;
  ready: number;
  scheduled: number;
  /** The id of the job that an ordered lane is on, or ''. */
  head: string;
}

/** A key is at most 1,024 characters: parts made of letters, digits, `_`, `-` and `=`, joined by dots. */
export interface StoredRecord {
  key: string;
  /** JSON text of at most 512 KiB, which a store never parses. */
  value: string;
  /** Above 0, and never repeated for a key, even after a deletion. */
  version: number;
}

export interface RecordWrite {
  key: string;
  /** `null` deletes the record. */
  value: string | null;
  /** The version that must be stored, 0 for none. Left out, the write always applies. */
  version?: number;
}

export interface Finding {
  /** What was checked, such as `durability`. */
  check: string;
  level: 'ok' | 'warning' | 'danger';
  message: string;
  /** What to change. */
  fix?: string;
}
