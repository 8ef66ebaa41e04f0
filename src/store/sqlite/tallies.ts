import type { State, Status } from '../../model/job.ts';
import type { Sql } from './sql.ts';

/** The scope of a whole queue. No tenant has a control character in its name. */
export const WHOLE_QUEUE = '\n';

const ADJUST = `
  INSERT INTO verdictq_tallies VALUES (?, ?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, never_tried = never_tried + excluded.never_tried`;

const FORGET =
  'DELETE FROM verdictq_tallies WHERE queue = ? AND scope = ? AND is_failure = ? AND name = ? AND jobs = 0';

interface Delta {
  jobs: number;
  neverTried: number;
}

/** A transaction's changes to the counts by state and by fingerprint, written once at its end. */
export class Tallies {
  readonly #states = new Map<string, Map<string, Delta>>();
  readonly #failures = new Map<string, Map<string, Delta>>();

  state(tenant: string, state: State, by: number): void {
    delta(this.#states, tenant, state).jobs += by;
  }

  failure(tenant: string, { fingerprint, tried }: Pick<Status, 'fingerprint' | 'tried'>, by: number): void {
    if (fingerprint === '') return;
    const failure = delta(this.#failures, tenant, fingerprint);
    failure.jobs += by;
    if (!tried) failure.neverTried += by;
  }

  save(sql: Sql, queue: number): void {
    [this.#states, this.#failures].forEach((scopes, isFailure) => {
      // The whole queue's entry joins the map during this loop, so it is visited last, complete.
      for (const [scope, deltas] of scopes) {
        for (const [name, { jobs, neverTried }] of deltas) {
          if (jobs === 0 && neverTried === 0) continue;
          sql.run(ADJUST, queue, scope, isFailure, name, jobs, neverTried);
          if (jobs < 0) sql.run(FORGET, queue, scope, isFailure, name);
          if (scope === WHOLE_QUEUE) continue;
          const total = delta(scopes, WHOLE_QUEUE, name);
          total.jobs += jobs;
          total.neverTried += neverTried;
        }
      }
    });
  }
}

function delta(scopes: Map<string, Map<string, Delta>>, scope: string, name: string): Delta {
  let deltas = scopes.get(scope);
  if (!deltas) {
    deltas = new Map();
    scopes.set(scope, deltas);
  }
  let found = deltas.get(name);
  if (!found) {
    found = { jobs: 0, neverTried: 0 };
    deltas.set(name, found);
  }
  return found;
}
