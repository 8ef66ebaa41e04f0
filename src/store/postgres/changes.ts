import { isFinal } from '../../model/job.ts';
import type { Change, Written } from '../contract.ts';
import { BATCH, hasFailure, labelsOf, stateCode, table, unlabelled } from './wire.ts';

/** For each batch, the numbers from 1 of the changes that were applied: null for all, and [0] for a name that is taken. */
export type Answers = (number[] | null)[] | null;

interface Batch {
  /** The function in sql/write.sql that applies it. */
  kind: 'finish' | 'rewrite' | 'revive' | 'amend';
  changes: Change[];
}

/** Fewer alike endings do not repay a statement of their own. */
const MIN_FINISHED = 8;
/** The server searches the batch for each of its jobs. */
const MAX_FINISHED = 250;

/** A call's changes, in order, cut into runs that one statement can apply. Usually that is one run. */
export class Changes {
  readonly #batches: Batch[] = [];
  readonly #changes: readonly Change[];

  constructor(changes: readonly Change[]) {
    for (let at = 0; at < changes.length; ) {
      const alike = countAlike(changes, at);
      const run = changes.slice(at, at + Math.max(1, alike));
      at += run.length;
      const kind = alike >= MIN_FINISHED || alike === changes.length ? 'finish' : kindOf(run[0]);
      if (kind === 'finish') run.sort((one, other) => (one.job.id < other.job.id ? -1 : 1));
      const last = this.#batches.at(-1);
      if (last?.kind === kind && (kind === 'rewrite' || kind === 'amend')) last.changes.push(...run);
      else this.#batches.push({ kind, changes: run });
    }
    this.#changes = changes;
  }

  get args(): object {
    const holds = this.#changes.some(({ effect }) => effect?.holdUntil);
    return { batches: this.#batches.map(({ kind }) => kind), holds: holds || undefined };
  }

  get payload(): string {
    return this.#batches.map(encode).join(BATCH);
  }

  written(answers: Answers): Written[] {
    const refused = new Map<Change, Written>();
    for (const [at, { changes }] of this.#batches.entries()) {
      if (!answers?.[at]) continue;
      const applied = new Set(answers[at]);
      for (const [n, change] of changes.entries()) {
        if (!applied.has(n + 1)) refused.set(change, applied.has(0) ? 'taken' : 'stale');
      }
    }
    return this.#changes.map((change) => refused.get(change) ?? change.job.version + 1);
  }
}

function kindOf(change: Change | undefined): Batch['kind'] {
  if (!change?.next) return 'rewrite';
  const { job, next } = change;
  if (next.state === 'running') return 'amend';
  return job.unique !== '' && isFinal(job.state) && !isFinal(next.state) ? 'revive' : 'rewrite';
}

/** How many changes, from `start` on, are the same usual ending. */
function countAlike(changes: readonly Change[], start: number): number {
  const first = changes[start];
  let count = 0;
  for (let other = first; first && other && count < MAX_FINISHED; other = changes[start + ++count]) {
    if (!isUsualEnding(other) || other.token !== first.token || other.job.version !== first.job.version) break;
    if (other.next?.state !== first.next?.state || other.next?.sent !== first.next?.sent) break;
    if (other.effect?.strikes !== first.effect?.strikes) break;
  }
  return count;
}

function isUsualEnding({ job, token, next, effect }: Change): boolean {
  if (token === undefined || job.bundleId !== '' || effect?.holdUntil || hasFailure(job)) return false;
  if (!next) return true;
  return (
    isFinal(next.state) && next.tried && next.runAt === job.runAt && !(next.expiresAt || next.solo || hasFailure(next))
  );
}

function encode({ kind, changes }: Batch): string {
  const alike = kind === 'finish' ? changes.slice(0, 1) : changes;
  return table([
    changes.map(({ job }) => job.id),
    alike.map(({ job }) => job.version),
    alike.map(({ job, token }) => token ?? job.lease?.token ?? ''),
    alike.map(({ next }) => (next ? stateCode(next.state) : '')),
    changes.map(({ next }) => next?.changedAt ?? ''),
    changes.map(({ next }) => next?.history ?? ''),
    alike.map(kind === 'finish' ? ({ next }) => next?.sent ?? '' : encodeLabels),
    alike.map(({ effect }) => effect?.strikes ?? ''),
    alike.map(({ effect }) => effect?.holdUntil || ''),
  ]);
}

function encodeLabels({ job, next }: Change): string {
  return !next || (next.tried && next.runAt === job.runAt && unlabelled(next)) ? '' : JSON.stringify(labelsOf(next));
}
