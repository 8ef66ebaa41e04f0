import { isFinal } from '../../model/job.ts';
import type { Change, Written } from '../contract.ts';
import { BATCH, labelsOf, stateCode, table, unlabelled } from './wire.ts';

/** For each batch, the numbers from 1 of the changes that were applied, or null for a unique name that is taken. */
export type Answers = (number[] | null)[] | null;

interface Batch {
  /** The function in sql/write.sql that applies it. */
  kind: 'rewrite' | 'revive' | 'amend';
  changes: Change[];
}

/** A call's changes, cut into runs that one statement can apply. Usually that is one run. */
export class Changes {
  readonly #batches: Batch[] = [];
  readonly #holds: boolean;

  constructor(changes: readonly Change[]) {
    for (const change of changes) {
      const kind = kindOf(change);
      const last = this.#batches.at(-1);
      if (last?.kind === kind && kind !== 'revive') last.changes.push(change);
      else this.#batches.push({ kind, changes: [change] });
    }
    this.#holds = changes.some(({ effect }) => effect?.holdUntil);
  }

  get args(): object {
    return { batches: this.#batches.map(({ kind }) => kind), holds: this.#holds || undefined };
  }

  get payload(): string {
    return this.#batches.map(({ changes }) => encode(changes)).join(BATCH);
  }

  written(answers: Answers): Written[] {
    return this.#batches.flatMap(({ changes }, at) => {
      const applied = answers?.[at];
      if (!applied) return ['taken'];
      const numbers = applied.length < changes.length ? new Set(applied) : undefined;
      return changes.map(({ job }, n): Written => (numbers?.has(n + 1) === false ? 'stale' : job.version + 1));
    });
  }
}

function kindOf({ job, next }: Change): Batch['kind'] {
  if (next?.state === 'running') return 'amend';
  return next && job.unique !== '' && isFinal(job.state) && !isFinal(next.state) ? 'revive' : 'rewrite';
}

function encode(changes: readonly Change[]): string {
  return table([
    changes.map(({ job }) => job.id),
    changes.map(({ job }) => job.version),
    changes.map(({ job, token }) => token ?? job.lease?.token ?? ''),
    changes.map(({ next }) => (next ? stateCode(next.state) : '')),
    changes.map(({ next }) => next?.changedAt ?? ''),
    changes.map(({ next }) => next?.history ?? ''),
    changes.map(({ job, next }) =>
      !next || (next.tried && next.runAt === job.runAt && unlabelled(next)) ? '' : JSON.stringify(labelsOf(next)),
    ),
    changes.map(({ effect }) => effect?.strikes ?? ''),
    changes.map(({ effect }) => (effect?.holdUntil ? Math.ceil(effect.holdUntil) : '')),
  ]);
}
