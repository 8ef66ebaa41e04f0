import { admit, allowance, closure, type GateLimits, NEVER, shares, URGENT } from '../../model/gate.ts';
import type { StoredJob } from '../../model/job.ts';
import type { ClaimRequest, LaneName } from '../contract.ts';
import { type JobRow, rowPriority } from './job-row.ts';
import type { Leasing } from './leasing.ts';
import { nextInLine } from './line.ts';
import type { OpenLane } from './open-lanes.ts';
import type { OpenQueue } from './open-queue.ts';
import { jobRow } from './read.ts';
import { keysInLine, sendToBack, tenantsInLine, urgentLanes } from './turns.ts';

const SOLO = `
  SELECT id, tenant, key FROM verdictq_jobs INDEXED BY verdictq_jobs_due
  WHERE queue = ? AND state = 1 AND due_at IS NOT NULL ORDER BY due_at LIMIT +? OFFSET +?`;

/** A bound on one transaction's work. */
const MAX_IDLE_VISITS = 1000;

/** The choice of jobs for one claim. */
export class Picking {
  /** When a job that it had to leave may be free. */
  nextAt = NEVER;
  readonly #queue: OpenQueue;
  readonly #request: ClaimRequest;
  readonly #leasing: Leasing;
  readonly #by: 'tenant' | 'key';
  readonly #rooms: Map<string, number>;
  #left = 0;
  #visits = 0;

  constructor(queue: OpenQueue, request: ClaimRequest, leasing: Leasing) {
    this.#queue = queue;
    this.#request = request;
    this.#leasing = leasing;
    this.#by = request.share?.by ?? 'tenant';
    this.#rooms = new Map(request.share?.rooms);
  }

  fill(): void {
    const { gate, limits, now } = this.#queue;
    const slots = Math.min(this.#request.limit, allowance(gate, limits, now));
    this.#left = slots;
    if (this.#left > 0 && this.#request.solo) this.#pickSolo();
    if (this.#left > 0 && this.#request.urgent) this.#pickUrgent();
    while (this.#left > 0) {
      if (this.#leasing.full || this.#visits >= slots + MAX_IDLE_VISITS) {
        this.nextAt = now;
        break;
      }
      if (!this.#round()) break;
    }
    this.#leasing.mark();
    if (this.#left < slots) admit(gate, limits, slots - this.#left, now);
  }

  #room(name: string): number {
    const { share } = this.#request;
    return share ? (this.#rooms.get(name) ?? share.room) : NEVER;
  }

  /** How many runs the lane may start, under its gate, its tenant's and the share. */
  #allowance({ state }: OpenLane, limits: GateLimits): number {
    const { tenants, now } = this.#queue;
    return Math.min(allowance(state, limits, now), tenants.allowance(state.tenant), this.#room(state[this.#by]));
  }

  #pickSolo(): void {
    const { lanes, now } = this.#queue;
    for (const job of soloJobs(this.#queue)) {
      const lane = lanes.of(job);
      const limits = lanes.limits(lane);
      this.nextAt = Math.min(this.nextAt, closure(lane.state, limits, now)?.until ?? NEVER);
      const behindHead = limits.ordered && lane.state.head !== '' && lane.state.head !== job.id;
      if (behindHead || this.#allowance(lane, limits) <= 0) continue;
      const row = jobRow(this.#queue, job.id);
      if (row) this.#serve(lane, [row]);
      return;
    }
  }

  #pickUrgent(): void {
    const { lanes, tenants } = this.#queue;
    const open = (tenant: string) => tenants.allowance(tenant) > 0 && (this.#by === 'key' || this.#room(tenant) > 0);
    let takers = urgentLanes(this.#queue, open)
      .filter((name) => this.#room(name[this.#by]) > 0)
      .map((name) => lanes.of(name))
      .filter((lane) => !lanes.limits(lane).ordered)
      .sort((one, other) => one.turn - other.turn);
    while (this.#left > 0 && takers.length > 0) {
      this.#leasing.mark();
      // Under a share or a tenant's limit, equal parts of the slots could all go to the first lane.
      const part = takers.length === 1 ? this.#left : 1;
      takers = takers.filter((lane) => {
        const most = Math.min(part, this.#left, this.#allowance(lane, lanes.limits(lane)));
        const rows = most > 0 ? nextInLine(this.#queue, lane, most, this.#leasing.bytesLeft) : [];
        return (
          this.#serve(
            lane,
            rows.filter((row) => rowPriority(row) === URGENT),
          ) > 0
        );
      });
    }
  }

  /** The tenants or keys whose turn is next each get an equal part of the slots. Answers whether there were any. */
  #round(): boolean {
    const queue = this.#queue;
    this.#leasing.mark();
    queue.saveGates();
    const inLine = this.#by === 'key' ? keysInLine(queue) : tenantsInLine(queue, this.#left + this.#rooms.size + 1);
    const takers = inLine.filter((name) => this.#room(name) > 0);
    const part = Math.max(1, Math.floor(this.#left / takers.length));
    const before = this.#visits;
    for (const name of takers) {
      if (this.#left === 0 || this.#leasing.full) break;
      const ofTenant = this.#by === 'tenant';
      const slots = Math.min(part, this.#room(name), ofTenant ? queue.tenants.allowance(name) : NEVER);
      const lanes = slots > 0 ? queue.lanes.inLine(this.#by, name, slots) : [];
      this.#visits += lanes.length || Number(ofTenant);
      if (this.#deal(lanes, slots) > 0 && ofTenant && inLine.length > 1) sendToBack(queue, name);
    }
    return this.#visits > before;
  }

  #deal(inLine: OpenLane[], slots: number): number {
    const { lanes } = this.#queue;
    const capacities = inLine.map((lane) => Math.min(lane.state.ready, this.#allowance(lane, lanes.limits(lane))));
    const dealt = shares(capacities, slots);
    // The lanes that get the most go to the back last, as if the slots were dealt one at a time.
    const turns = inLine
      .map((lane, at) => ({ lane, part: dealt[at] ?? 0 }))
      .sort((one, other) => one.part - other.part);
    let runs = 0;
    for (const { lane, part } of turns) {
      if (part === 0 || this.#leasing.full) continue;
      const rows = nextInLine(this.#queue, lane, part, this.#leasing.bytesLeft);
      lane.stalled = rows.length === 0;
      runs += this.#serve(lane, rows);
    }
    return runs;
  }

  #serve(lane: OpenLane, rows: JobRow[]): number {
    const { lanes, tenants, now } = this.#queue;
    const { state } = lane;
    const limits = lanes.limits(lane);
    let runs = 0;
    for (const row of rows) {
      const job = this.#leasing.start(row);
      if (!job) continue;
      state.head = limits.ordered ? job.id : '';
      runs += 1;
    }
    if (runs === 0) return 0;
    admit(state, limits, runs, now);
    tenants.admit(state.tenant, runs);
    if (this.#request.share) this.#rooms.set(state[this.#by], this.#room(state[this.#by]) - runs);
    lane.turn = this.#queue.next();
    this.#left -= runs;
    return runs;
  }
}

/** Oldest first. The first will usually do, and there may be thousands, so they are read in pages that double. */
function* soloJobs({ sql, id }: OpenQueue) {
  for (let read = 0; ; ) {
    const limit = read + 1;
    const page = sql.row<Pick<StoredJob, 'id' | keyof LaneName>>(SOLO).all(id, limit, read);
    yield* page;
    if (page.length < limit) return;
    read += limit;
  }
}
