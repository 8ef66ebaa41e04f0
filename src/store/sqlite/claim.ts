import { admit, allowance, closure, NEVER, shares } from '../../model/gate.ts';
import type { Lease, StoredJob } from '../../model/job.ts';
import type { Claim, ClaimRequest } from '../contract.ts';
import { JOB_COLUMNS, type JobRow, toStoredJob } from './job-row.ts';
import { nextInLine, promoteDue } from './line.ts';
import type { OpenLane } from './open-lanes.ts';
import type { OpenQueue } from './open-queue.ts';
import { write } from './write.ts';

const REOPEN = 'UPDATE verdictq_lanes SET opens_at = 0 WHERE queue = ? AND opens_at BETWEEN 1 AND ?';

const LEASED = 'version = version + 1, state = 2, lane = NULL, token = ?, worker = ?, changed_at = ?, due_at = ?';
const LEASE = `UPDATE verdictq_jobs SET ${LEASED} WHERE seq IN (SELECT value FROM json_each(?))`;
const LEASE_MEMBER = `UPDATE verdictq_jobs SET ${LEASED}, bundle_id = ?, rider = ? WHERE seq = ?`;
const UNDER_TOKEN = 'queue = ? AND state = 2 AND due_at IS NOT NULL AND token = ?';
const LEASE_AGAIN = `UPDATE verdictq_jobs INDEXED BY verdictq_jobs_due SET ${LEASED} WHERE ${UNDER_TOKEN}`;
const HELD = `
  SELECT ${JOB_COLUMNS} FROM verdictq_jobs INDEXED BY verdictq_jobs_due
  WHERE ${UNDER_TOKEN} ORDER BY priority DESC, place`;

const SOLO = `
  SELECT ${JOB_COLUMNS} FROM verdictq_jobs INDEXED BY verdictq_jobs_due
  WHERE queue = ? AND state = 1 AND due_at IS NOT NULL ORDER BY due_at`;

const NEW_MEMBERS = `
  SELECT ${JOB_COLUMNS} FROM verdictq_jobs INDEXED BY verdictq_jobs_bundling
  WHERE queue = ? AND tenant = ? AND bundle = ? AND bundle <> '' AND bundle_id = '' AND state < 2 AND seq <> ?
  ORDER BY seq LIMIT +?`;
const FIXED_MEMBERS = `
  SELECT ${JOB_COLUMNS} FROM verdictq_jobs INDEXED BY verdictq_jobs_bundled
  WHERE queue = ? AND bundle_id = ? AND bundle_id <> '' AND state < 2 AND seq <> ?`;

const OUTLOOK = `
  SELECT
    (SELECT min(due_at) FROM verdictq_jobs WHERE queue = @id AND state = 0 AND due_at IS NOT NULL),
    (SELECT min(opens_at) FROM verdictq_lanes WHERE queue = @id AND opens_at > 0),
    (SELECT min(due_at) FROM verdictq_jobs WHERE queue = @id AND state = 2 AND due_at IS NOT NULL),
    (SELECT min(expires_at) FROM verdictq_jobs WHERE queue = @id AND expires_at > 0 AND state < 2),
    (SELECT min(due_at) FROM verdictq_jobs WHERE queue = @id AND state = 1 AND due_at IS NOT NULL)`;

/** Bounds on one transaction's work. */
const MAX_GATHERED = 1000;
const MAX_IDLE_VISITS = 1000;

export function claim(queue: OpenQueue, request: ClaimRequest): Claim {
  const written = write(queue, request.changes);
  promoteDue(queue);
  queue.sql.run(REOPEN, queue.id, queue.now);

  const picking = new Picking(queue, request);
  if (!request.repeat || !picking.again()) picking.fill();
  queue.lanes.save();

  const [due, reopens, leaseEnds, expires, solo] =
    queue.sql.tuple<(number | null)[]>(OUTLOOK).get({ id: queue.id }) ?? [];
  const closed = closure(queue.gate, queue.limits, queue.now);
  return {
    written,
    jobs: picking.jobs,
    nextAt: Math.min(picking.nextAt, due ?? NEVER, reopens ?? NEVER, closed?.until ?? NEVER),
    overdueAt: Math.min(leaseEnds ?? NEVER, expires ?? NEVER),
    soloWaiting: solo != null,
    controlVersion: queue.controlVersion,
  };
}

/** The choice of jobs for one claim. */
class Picking {
  readonly jobs: StoredJob[] = [];
  nextAt = NEVER;
  readonly #queue: OpenQueue;
  readonly #request: ClaimRequest;
  readonly #lease: Lease;
  readonly #leaseColumns: unknown[];
  /** Rows that are picked and not yet marked so. */
  #unmarked: number[] = [];
  readonly #gathered = new Set<number>();
  #runs = 0;

  constructor(queue: OpenQueue, request: ClaimRequest) {
    const { token, worker } = request;
    this.#queue = queue;
    this.#request = request;
    this.#lease = { token, worker, startedAt: queue.now, until: queue.now + request.lease };
    this.#leaseColumns = [token, worker, queue.now, this.#lease.until];
  }

  again(): boolean {
    const { sql, id } = this.#queue;
    sql.run(LEASE_AGAIN, this.#leaseColumns, id, this.#lease.token);
    const rows = sql.tuple<JobRow>(HELD).all(id, this.#lease.token);
    for (const row of rows) this.jobs.push(toStoredJob(row));
    return rows.length > 0;
  }

  fill(): void {
    const { gate, limits, lanes, now } = this.#queue;
    const slots = Math.min(this.#request.limit, allowance(gate, limits, now));
    if (slots > 0 && this.#request.solo) this.#pickSolo();
    for (let visits = 0; this.#runs < slots; ) {
      if (this.#gathered.size >= MAX_GATHERED || visits >= slots + MAX_IDLE_VISITS) {
        this.nextAt = now;
        break;
      }
      const inLine = lanes.inLine(slots - this.#runs);
      if (inLine.length === 0) break;
      visits += inLine.length;
      this.#deal(inLine, slots - this.#runs);
      this.#mark();
    }
    this.#mark();
    if (this.#runs > 0) admit(gate, limits, this.#runs, now);
  }

  #pickSolo(): void {
    const { sql, id, lanes, now } = this.#queue;
    for (const row of sql.tuple<JobRow>(SOLO).all(id)) {
      const job = toStoredJob(row);
      const lane = lanes.of(job);
      const limits = lanes.limits(lane);
      const closed = closure(lane.state, limits, now);
      if (closed) this.nextAt = Math.min(this.nextAt, closed.until);
      if (closed || (limits.ordered && lane.state.head !== '' && lane.state.head !== job.id)) continue;
      this.#serve(lane, [row]);
      return;
    }
  }

  #deal(inLine: OpenLane[], slots: number): void {
    const { lanes, now } = this.#queue;
    const capacities = inLine.map((lane) => Math.min(lane.state.ready, allowance(lane.state, lanes.limits(lane), now)));
    const dealt = shares(capacities, slots);
    // The lanes that get the most go to the back last, as if the slots were dealt one at a time.
    const hands = inLine
      .map((lane, at) => ({ lane, share: dealt[at] ?? 0 }))
      .sort((one, other) => one.share - other.share);
    for (const { lane, share } of hands) {
      if (share === 0 || this.#gathered.size >= MAX_GATHERED) continue;
      const rows = nextInLine(this.#queue, lane, share);
      lane.stalled = rows.length === 0;
      this.#serve(lane, rows);
    }
  }

  #serve(lane: OpenLane, rows: JobRow[]): void {
    const limits = this.#queue.lanes.limits(lane);
    const before = this.#runs;
    for (const row of rows) {
      if (this.#gathered.has(row[0]) || this.#gathered.size >= MAX_GATHERED) continue;
      const job = this.#take(row);
      if (job.bundle === '') this.#unmarked.push(row[0]);
      else this.#gather(job, row[0]);
      lane.state.head = limits.ordered ? job.id : '';
      this.#runs += 1;
    }
    if (this.#runs === before) return;
    admit(lane.state, limits, this.#runs - before, this.#queue.now);
    lane.turn = this.#queue.next();
  }

  #gather(leader: StoredJob, leaderSeq: number): void {
    const { sql, id } = this.#queue;
    const riders = leader.bundleId
      ? sql.tuple<JobRow>(FIXED_MEMBERS).all(id, leader.bundleId, leaderSeq)
      : sql.tuple<JobRow>(NEW_MEMBERS).all(id, leader.tenant, leader.bundle, leaderSeq, this.#request.maxBundle - 1);
    const bundleId = leader.bundleId || leader.id;
    const join = (job: StoredJob, seq: number) => {
      job.bundleId = bundleId;
      sql.run(LEASE_MEMBER, this.#leaseColumns, bundleId, Number(job !== leader), seq);
      this.#gathered.add(seq);
    };
    join(leader, leaderSeq);
    for (const row of riders) join(this.#take(row), row[0]);
  }

  #take(row: JobRow): StoredJob {
    const job = toStoredJob(row);
    this.#queue.tally(job, job.state, -1);
    this.#queue.tally(job, 'running', 1);
    job.state = 'running';
    job.version += 1;
    job.changedAt = this.#queue.now;
    job.lease = this.#lease;
    this.jobs.push(job);
    return job;
  }

  #mark(): void {
    if (this.#unmarked.length > 0) this.#queue.sql.run(LEASE, this.#leaseColumns, JSON.stringify(this.#unmarked));
    this.#unmarked = [];
  }
}
