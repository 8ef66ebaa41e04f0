import type { Gate, GateEffect, GateLimits } from '../model/gate.ts';
import type { Cause, Counts, FinalState, Kind, NewJob, Sent, State, Status, StoredJob } from '../model/job.ts';
import type { Share } from '../model/turns.ts';

/**
 * What one call should carry, in the data and history of jobs or the values of records. A claim or a page ends with the
 * job or record that reaches it, and any other read is split, so that no call holds up a server or fills its memory.
 * A store may count bytes or characters.
 */
export const CALL_BYTES = 4 * 1024 * 1024;

/**
 * The seam between the engine and a store, opened for one namespace. It is mechanical: it knows
 * states, gates and versions, and nothing of verdicts, backoff or deliveries.
 *
 * - A call that cannot reach the store rejects within about five seconds with `STORE_UNAVAILABLE`,
 *   marked `retryable` if waiting may help, or `full` if it lacks room. The engine does the repeating, so every write must be
 *   safe to send again.
 * - A read sees every write that was acknowledged before it began, from any client.
 * - A `scheduled` job whose `runAt` has come is `ready` to `claim`, `list`, `count`, `survey` and
 *   `lanes`, even with no worker alive. That step changes nothing else on the job, not even its version.
 * - Names and labels hold no NUL or lone surrogate, and a tenant no control character at all.
 * - Once the store needs a later format than this release's, every call on a queue rejects with `UNSUPPORTED`.
 * - `tx` is the caller's open transaction. A store that has none refuses it with `UNSUPPORTED`. A call with it sees what
 *   earlier calls with it wrote, and what it writes takes effect for others, hints included, if and when that commits.
 * - `owedAt`, `inPlace`, `edit`, `successor`, a `write` with `tx`, `keepCount`, `setTenant` and any limit in `perTenant`
 *   come only after `requireFormat(2)`.
 */
export interface Store {
  /** How many claims one worker should keep in flight: 2 hides a network's latency. */
  readonly claimsInFlight: number;

  /** Whether adds of up to 500 jobs and `CALL_BYTES` take effect in the order sent, without the first being awaited. */
  readonly pipelined?: boolean;

  /** Whether a read of a queue may take long while it has no worker, so that none should be made unasked. */
  readonly readsNeedWorker?: boolean;

  /** The store's time, as of its latest reading plus this process's monotonic clock. */
  now(): number;

  /** Reads the store's time again if `now` may be wrong, as after the machine slept. Otherwise it gives no promise. */
  checkClock(): Promise<void> | undefined;

  /** Comes before several calls with one `tx`. It throws at once if the caller is in a transaction that cannot wait for them. */
  requireAwaitable?(call: string): void;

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
   * - Leaving `running` ends the lease and gives back its permits. Staying in `running` keeps both.
   * - From `running` to `ready`, a job returns to the front of its lane. Every other way to `ready` leads to the back.
   * - Becoming final or being deleted frees the job's `unique` name and, for the head of an ordered lane, the lane.
   * - Leaving a final state takes the `unique` name again, or is refused as `taken`.
   *
   * With `tx`, a store that has several writers holds each changed job until that ends, and nothing else. Meanwhile no call
   * waits for the job: claims pass over it, and only its ordered lane stands still; another write of it answers `held`;
   * `extend` answers with its version; `overdue` and `prune` leave it out.
   */
  write(queue: string, changes: readonly Change[], tx?: unknown): Promise<Written[]>;

  /** Running jobs whose lease has run out, waiting jobs whose `expiresAt` has come, and any whose `owedAt` has, up to `CALL_BYTES`. */
  overdue(queue: string, limit: number): Promise<StoredJob[]>;

  get(queue: string, ids: readonly string[], tx?: unknown): Promise<(StoredJob | undefined)[]>;

  /** The id of the unfinished job that holds a `unique` name, or of the kept job that has an `idempotencyKey`. */
  holder(queue: string, name: JobName, tx?: unknown): Promise<string | undefined>;

  /** Matching jobs in the order of their ids, up to `limit` or `CALL_BYTES`. `isLastPage` tells whether more may follow. */
  list(queue: string, filter: StoreFilter, page: Page, tx?: unknown): Promise<StoredJob[]>;

  /** From tallies, at a cost that does not grow with the queue; with `group`, one that grows with the group. */
  count(queue: string, scope: { tenant?: string; group?: string }): Promise<Counts>;

  /** What health needs beside the counts. Without `since`, its cost does not grow with the number of jobs. */
  survey(queue: string, scope: { tenant?: string; since?: number; limit: number }): Promise<Survey>;

  /**
   * Of the oldest jobs in `state` by `changedAt`, takes up to `limit` that are at or before `before`, or that are not among
   * the latest `keepCount`. It deletes those whose `owedAt` is 0, and names the others.
   */
  prune(queue: string, state: FinalState, before: number, limit: number, keepCount?: number): Promise<Pruned>;

  /** The names of the queues that have ever had a job or a control. */
  queues(): Promise<string[]>;

  /**
   * Version 0, with no limits and no pause, until one is written. Here and in `list` and `lanes`, `tx` only spares a second
   * connection, which a full pool would not give. The answer need not show that transaction's writes.
   */
  getControl(queue: string, tx?: unknown): Promise<Control>;

  /** Stores the control under a new version, if `control.version` is still the stored one. */
  setControl(queue: string, control: Control): Promise<boolean>;

  /**
   * Lanes that hold unfinished jobs, a pause, an override or live gate state, ordered by the bytes of
   * tenant and then key. Any other lane is deleted: at once, or by a claim once its gate state has run out.
   */
  lanes(queue: string, query: LaneQuery, tx?: unknown): Promise<StoredLane[]>;

  setLane(queue: string, lane: LaneName, patch: GatePatch): Promise<void>;

  /**
   * Tenants that have a lane, a pause, an override or recent starts, ordered by their bytes, and never ''.
   * The cost is that of the tenants given, however many lanes they have.
   */
  tenants(queue: string, query: TenantQuery): Promise<StoredTenant[]>;

  /** Never for ''. */
  setTenant(queue: string, tenant: string, patch: GatePatch): Promise<void>;

  /**
   * Calls `listener` soon after any client adds to the queue, makes a job wait or owe at once, frees a permit that a
   * job waits for, or sets a control, lane or tenant. It is a hint: workers also poll. Returns how to stop.
   * Where it can, a store gives one hint for one write, also to the client that made it, and none for anything else.
   */
  watch(queue: string, listener: (note?: string) => void): () => void;

  /**
   * Gives a note of at most 200 ASCII characters to the queue's watchers in every client, this one included, after the hints
   * of all earlier writes and before those of later ones. It may be lost, or replaced by a later one, and it never fails. It need not be durable.
   */
  tell(queue: string, note: string): void;

  getRecords(keys: readonly string[], tx?: unknown): Promise<(StoredRecord | undefined)[]>;

  /** Applies each write independently. A call names a key at most once. Answers with whether each was applied. */
  putRecords(writes: readonly RecordWrite[], tx?: unknown): Promise<boolean[]>;

  /**
   * The records under `prefix`, which ends in a dot or is '' for all, in the byte order of their keys, in pages that are not empty and end at `CALL_BYTES`.
   * `anyOrder` is for many small records: a store may then ignore the order and `after`, and give twice one that is written meanwhile.
   */
  scanRecords(
    prefix: string,
    range: { after?: string; reverse?: boolean; anyOrder?: boolean },
    tx?: unknown,
  ): AsyncIterable<StoredRecord[]>;

  /**
   * Shuts out every release whose format is older, also one that is connected. Once this resolves, such a release
   * claims, settles and prunes nothing, and its calls fail. It comes before the first write of anything that those
   * releases would mishandle. It never lowers `usableFrom`, a second call finishes one that was killed, and once this
   * connection has seen it done it costs no call. Given `tx`, it must not wait for that to end, and may be undone with it.
   */
  requireFormat(format: number, tx?: unknown): Promise<void>;

  /** The limit on room that is nearest to being reached, if the server shows any. It writes nothing, and is cheap enough for every health report. */
  space?(): Promise<Space | undefined>;

  /** Where clients keep indexes: resolves once this one could at once take over these queues, and those of `lead`. */
  load?(queues: readonly string[]): Promise<void>;

  /** Where a client leads each queue: has this one lead these, or all, in preference to workers and until it closes. */
  lead?(queues: readonly string[] | undefined): Promise<void>;

  /** Checks the settings on which the promises depend. */
  diagnose(): Promise<Finding[]>;

  /** Returns within about five seconds, even with the server gone, and leaves no handle open. */
  close(): Promise<void>;
}

export interface Change {
  /** The job as it was read or claimed. Its `version` is the fence, so a store may trust its other fields. */
  job: StoredJob;
  /** If given, it must also be the token of the stored lease, whatever `job` says. That lease may have run out. */
  token?: string;
  /** `null` deletes the job. Only a running job may be given the state `running`, and that is a change in place. */
  next: Status | null;
  /** Of `next`, only `history` and `owedAt` count. The job keeps the state that it has, and its place in line. */
  inPlace?: true;
  /** Not for a running job. In place, a new priority keeps the job's place in time among the jobs that have it. */
  edit?: { data?: string; priority?: number };
  /**
   * For a job that stays running, and whose `unique` name this one has. In one write the job's name becomes '' and this
   * one is added, or the change is refused as `taken` if its `idempotencyKey` is.
   */
  successor?: NewJob;
  /** For the job's lane. It applies only if this change gives back a permit. */
  effect?: GateEffect;
}

/** The job's new version (any number for a deletion), or why nothing changed. A missing job is `stale`. */
export type Written = number | 'stale' | 'taken' | 'held';

export type JobName = { tenant: string } & ({ unique: string } | { idempotencyKey: string });

export interface Pruned {
  /** The least `changedAt` left in the state, or `undefined` if no job is. */
  oldest: number | undefined;
  /** Oldest first. */
  owing: string[];
}

/**
 * Tenants take turns, one run at a time, and within a tenant its lanes do. The lanes with no tenant count as one tenant's.
 * A run needs a permit from the gates of its queue, tenant and lane. Within a lane, higher priority goes first, then
 * whatever became ready first. A closed lane or tenant costs a claim nothing. While format 1 also writes the queue,
 * turns may be uneven and a job may wait a second longer, but none is left behind, for either release.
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
   * Whether ready jobs with the priority `URGENT` go next, out of turn, from lanes that are not ordered. They need every permit
   * and their room in `share`. Their lanes take turns and go to the back, and their tenants keep their places.
   * The claim looks at `MAX_URGENT_LANES` such lanes at most, and counts those of a closed tenant as one.
   */
  urgent?: boolean;
  /** It changes nothing in `more` or `nextAt`, since another worker may have room. */
  share?: Share;
  /**
   * This request was sent before and its reply was lost. If jobs are running under its token, the
   * answer is those jobs, with a fresh lease and a new version, and no others.
   */
  repeat: boolean;
}

export const MAX_URGENT_LANES = 256;

export interface Claim {
  written: Written[];
  /**
   * As they now are: `running`, with `lease`, and with `changedAt` and `lease.startedAt` at the store's time.
   * A lane's jobs come in their order in line, since a worker starts them as they come.
   */
  jobs: StoredJob[];
  /** Whether they were running under the token already, so that the answer to another send may have them too. */
  repeated: boolean;
  /**
   * When time alone may next make a job claimable, or `NEVER`. It may be early, never late. It is not
   * after now if the claim stopped early to bound its work, as it may once it has gathered 1,000 jobs, and
   * does once it has `CALL_BYTES`. A bundle is never cut for its bytes.
   */
  nextAt: number;
  /** False only if a claim with more slots would have got no more. True if a job is ready in an open lane of an open tenant, and rarely otherwise. */
  more: boolean;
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
  /** For each tenant's gate, which uses the same two. Limits that are set later count the runs that have already begun, but not their starts. */
  perTenant: GateLimits;
  perLane: GateLimits;
  /** The encoded layers that the limits came from, which a store never parses. */
  layers: string;
}

export interface LaneName {
  tenant: string;
  key: string;
}

export interface GatePatch {
  paused?: boolean;
  /** `null` removes it. */
  override?: Partial<GateLimits> | null;
  /** Makes the gate forget its hold, strikes and recent starts. */
  reopen?: true;
}

export interface TenantQuery {
  tenant?: string;
  /** Only those with a pause, an override, recent starts, or permits that are counted. Others then cost nothing. */
  gated?: true;
  after?: string;
  limit: number;
}

/** A tenant with no pause and no override, under no `perTenant`, has an open gate that counts nothing. */
export interface StoredTenant extends Gate {
  tenant: string;
  override: Partial<GateLimits> | undefined;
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

export interface Space {
  /** What runs out, as in `Redis's memory`. */
  what: string;
  /** In bytes. At or above `limit`, adds are refused. */
  used: number;
  limit: number;
  /** How to make room. */
  fix: string;
}

export interface Finding {
  /** What was checked, such as `durability`. */
  check: string;
  level: 'ok' | 'warning' | 'danger';
  message: string;
  /** What to change. */
  fix?: string;
}
