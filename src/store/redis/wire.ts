/**
 * A job is a field in each of several hashes, so that one command serves a whole batch.
 *
 * - `data`: as it was given.
 * - `facts`: JSON of what the add fixed. A plain job has none.
 * - `status`: a line of JSON, then the history.
 * - `mark`: `state,version`, and while it runs `,until,rider,startedAt,token`, a line feed and the worker.
 *   A claim and falling due rewrite only this, so its state overrules the status.
 */
import {
  type Facts,
  type Lease,
  type NewJob,
  STATES,
  type State,
  type Status,
  type StoredJob,
} from '../../model/job.ts';
import type { Change, LaneName } from '../contract.ts';

/** What a script gives for "no such time". */
export const FAR = 9e15;

type Texts = (string | null)[];
export type JobsReply = [ids: string[], marks: Texts, facts: Texts, statuses: Texts, bundleIds: Texts, data: Texts];

type StoredFacts = Partial<Pick<Facts, 'group' | 'priority' | 'idempotencyKey' | 'unique' | 'bundle'>> & {
  lane?: string;
};
type Header = Partial<Omit<Status, 'state' | 'history'>> & Pick<NewJob, 'createdAt' | 'runAt' | 'changedAt'>;

export function laneText({ tenant, key }: LaneName): string {
  return `${tenant}\n${key}`;
}

export function readLane(text: string): LaneName {
  const end = text.indexOf('\n');
  return { tenant: text.slice(0, end), key: text.slice(end + 1) };
}

export function stateDigits(states: readonly State[] = STATES): string {
  return states.map((state) => STATES.indexOf(state)).join('');
}

export function factsText(job: Facts): string {
  const { tenant, key, group, priority, idempotencyKey, unique, bundle } = job;
  if (!(tenant || key || group || priority || idempotencyKey || unique || bundle)) return '';
  return JSON.stringify({
    lane: laneText(job),
    group: group || undefined,
    priority: priority || undefined,
    idempotencyKey: idempotencyKey || undefined,
    unique: unique || undefined,
    bundle: bundle || undefined,
  } satisfies StoredFacts);
}

/** `bundleId` is for an add alone. */
export function statusText(status: Status, createdAt: number, bundleId = ''): string {
  const { expiresAt, solo, sent, cause, code, kind, fingerprint, message, failedAt } = status;
  const times = `"createdAt":${createdAt},"runAt":${status.runAt},"changedAt":${status.changedAt}`;
  const labels =
    expiresAt || solo || cause || code || kind || bundleId
      ? `,${JSON.stringify({ expiresAt, solo, cause, code, kind, fingerprint, message, failedAt, bundleId }, (_, value) => value || undefined).slice(1, -1)}`
      : '';
  const evidence = `${status.tried ? ',"tried":true' : ''}${sent ? `,"sent":"${sent}"` : ''}`;
  return `{"state":${STATES.indexOf(status.state)},${times}${evidence}${labels}}\n${status.history}`;
}

export function changeArguments(changes: readonly Change[], into: (string | number)[] = []): (string | number)[] {
  let [lastEffect, effectText]: [Change['effect'], string] = [undefined, '{}'];
  for (const { job, token, next, effect } of changes) {
    if (effect !== lastEffect) [lastEffect, effectText] = [effect, JSON.stringify(effect ?? {})];
    // A claim changes the version, so the job's own token is the stored one if the version holds.
    const version = token === undefined || job.lease?.token === token ? job.version : -1;
    const extra = job.fingerprint ? JSON.stringify({ ...effect, fingerprint: job.fingerprint }) : effectText;
    into.push(job.id, version, next ? statusText(next, job.createdAt) : '', extra);
  }
  return into;
}

export function readJobs([ids, marks, facts, statuses, bundleIds, data]: JobsReply): (StoredJob | undefined)[] {
  const [markOf, factsOf, statusOf] = [remembering(readMark), remembering(readFacts), remembering(readStatus)];
  return ids.map((id, at) => {
    const [markText, text] = [marks[at], statuses[at]];
    if (!markText || !text) return undefined;
    const { state, version, lease } = markOf(markText);
    const fixed = factsOf(facts[at] ?? '');
    const { header, history } = statusOf(text);
    return {
      id,
      tenant: fixed.tenant,
      key: fixed.key,
      group: fixed.group ?? '',
      priority: fixed.priority ?? 0,
      idempotencyKey: fixed.idempotencyKey ?? '',
      unique: fixed.unique ?? '',
      bundle: fixed.bundle ?? '',
      createdAt: header.createdAt,
      data: data[at] ?? '',
      state,
      runAt: header.runAt,
      changedAt: lease?.startedAt ?? header.changedAt,
      expiresAt: header.expiresAt ?? 0,
      solo: header.solo ?? false,
      tried: header.tried ?? false,
      sent: header.sent ?? '',
      cause: header.cause ?? '',
      code: header.code ?? '',
      kind: header.kind ?? '',
      fingerprint: header.fingerprint ?? '',
      message: header.message ?? '',
      failedAt: header.failedAt ?? 0,
      history,
      bundleId: bundleIds[at] ?? '',
      version,
      lease,
    };
  });
}

export function readFound(reply: JobsReply): StoredJob[] {
  return readJobs(reply).filter((job) => job !== undefined);
}

function readStatus(text: string): { header: Header; history: string } {
  const end = text.indexOf('\n');
  return { header: JSON.parse(text.slice(0, end)), history: text.slice(end + 1) };
}

function readFacts(text: string): StoredFacts & LaneName {
  const facts: StoredFacts = text === '' ? {} : JSON.parse(text);
  return Object.assign(facts, readLane(facts.lane ?? '\n'));
}

function readMark(text: string): { state: State; version: number; lease: Lease | undefined } {
  const [, digit, version, until, startedAt, token, worker = ''] =
    /^(\d),(\d+)(?:,(\d+),\d,(\d+),(.*)\n([\s\S]*))?$/.exec(text) ?? [];
  const state = STATES[Number(digit)];
  if (!state) throw new Error(`The store holds a job with the unreadable mark '${text}'.`);
  const lease = token === undefined ? undefined : { token, worker, startedAt: Number(startedAt), until: Number(until) };
  return { state, version: Number(version), lease };
}

/** The jobs of a batch mostly repeat their neighbour's text. */
function remembering<Value>(read: (text: string) => Value): (text: string) => Value {
  let last: { text: string; value: Value } | undefined;
  return (text) => {
    if (last?.text !== text) last = { text, value: read(text) };
    return last.value;
  };
}
