import type { Database, RunResult, Statement } from 'better-sqlite3';

/**
 * A connection with its prepared statements. One text is always read in one shape.
 *
 * Statements say `LIMIT +?`, because SQLite plans a statement anew whenever a bare `LIMIT ?` is bound.
 */
export class Sql {
  readonly db: Database;
  readonly #statements = new Map<string, Statement>();

  constructor(db: Database) {
    this.db = db;
  }

  run(text: string, ...parameters: unknown[]): RunResult {
    return this.#prepared(text).run(...parameters);
  }

  /** Each result is an object. */
  row<Row>(text: string): Statement<unknown[], Row> {
    return this.#prepared(text);
  }

  /** Each result is an array, which is quicker to build. */
  tuple<Row>(text: string): Statement<unknown[], Row> {
    return this.#prepared(text, 'raw');
  }

  /** Each result is its first column. */
  value<Value>(text: string): Statement<unknown[], Value> {
    return this.#prepared(text, 'pluck');
  }

  #prepared<Row>(text: string, shape?: 'raw' | 'pluck'): Statement<unknown[], Row> {
    let statement = this.#statements.get(text);
    if (!statement) {
      // A caller's connection may default to BigInts.
      statement = this.db.prepare(text).safeIntegers(false);
      if (shape) statement[shape]();
      this.#statements.set(text, statement);
    }
    return statement as Statement<unknown[], Row>;
  }
}
