import { NEVER } from '../../model/gate.ts';
import type { Change, Store } from '../contract.ts';
import { add } from '../sqlite/add.ts';
import { claim } from '../sqlite/claim.ts';
import { getControl, setControl, setLane } from '../sqlite/controls.ts';
import { list } from '../sqlite/list.ts';
import type { OpenQueue } from '../sqlite/open-queue.ts';
import { count, get, holder, lanes, type QueueView } from '../sqlite/read.ts';
import { survey } from '../sqlite/survey.ts';
import { extend, overdue, prune } from '../sqlite/upkeep.ts';
import { write } from '../sqlite/write.ts';
import type { QueueIndex } from './queue-index.ts';

const WRITES = { add, claim, extend, write, prune, setControl, setLane };
const READS = { overdue, get, holder, list, count, survey, getControl, lanes };

export type Operation = keyof typeof WRITES | keyof typeof READS;
export type Arguments<Name extends Operation> = Store[Name] extends (queue: string, ...rest: infer Rest) => unknown
  ? Rest
  : never;
export type Answer<Name extends Operation> = { [Each in Operation]: Awaited<ReturnType<Store[Each]>> }[Name];

/** One call of the store on a queue, in a form that can be sent to the queue's holder. */
export interface Call<Name extends Operation = Operation> {
  name: Name;
  given: Arguments<Name>;
  /** The caller's reading of the store's clock, so that no answer is from before its question. */
  now: number;
}

/** What differs between the operations, beside their work. */
interface Traits<Name extends Operation> {
  /** Leaves out what the holder does not need. */
  lighten?(...given: Arguments<Name>): Arguments<Name>;
  /** Puts back what JSON turned into `null`. */
  revive?(answer: Answer<Name>): Answer<Name>;
  /** If it may have been applied, only the caller can tell what the answer to a second send means. */
  once?: true;
}

const TRAITS: { [Name in Operation]?: Traits<Name> } = {
  claim: {
    lighten: (request) => [{ ...request, changes: request.changes.map(lightenChange) }],
    revive: (report) => ({ ...report, nextAt: report.nextAt ?? NEVER, overdueAt: report.overdueAt ?? NEVER }),
    once: true,
  },
  write: { lighten: (changes) => [changes.map(lightenChange)], once: true },
  setControl: { once: true },
  extend: { revive: (versions) => versions.map((version) => version ?? undefined) },
  get: { revive: (jobs) => jobs.map((job) => job ?? undefined) },
};

function lightenChange({ job, token, next, effect }: Change): Change {
  return { job: { ...job, data: '' }, token, next, effect };
}

export function isWrite({ name }: Call): boolean {
  return Object.hasOwn(WRITES, name);
}

export function toWire<Name extends Operation>(call: Call<Name>): string {
  const traits: Traits<Name> | undefined = TRAITS[call.name];
  return JSON.stringify({ ...call, given: traits?.lighten?.(...call.given) ?? call.given });
}

export function fromWire<Name extends Operation>({ name }: Call<Name>, answer: Answer<Name>): Answer<Name> {
  const traits: Traits<Name> | undefined = TRAITS[name];
  return traits?.revive ? traits.revive(answer) : answer;
}

export function isRepeatable({ name }: Call): boolean {
  return !TRAITS[name]?.once;
}

type Work<Queue> = { [Name in Operation]?: (queue: Queue, ...given: Arguments<Name>) => Answer<Name> };
const writes: Work<OpenQueue> = WRITES;
const reads: Work<QueueView> = READS;

export function perform<Name extends Operation>(index: QueueIndex, { name, given }: Call<Name>, now: number) {
  const [change, read] = [writes[name], reads[name]];
  if (change) return index.change(now, (queue) => change(queue, ...given));
  if (read) return { result: read(index.view(now), ...given), wake: false };
  throw new Error(`This release of verdictq has no store call named ${name}. Upgrade every worker.`);
}
