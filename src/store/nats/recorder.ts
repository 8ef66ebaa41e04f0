import type { Sql } from '../sqlite/sql.ts';
import { ACTIONS, type Action, RowEntry } from './row-entry.ts';
import { type Column, type Image, imageOf, type Table, wholeImageOf } from './tables.ts';

/** Notes every row that the SQLite store's own code changes, through triggers, so that code needs to know nothing of it. */
export class Recorder {
  readonly #sql: Sql;
  readonly #triggers: { table: Table; action: Action }[];
  #entry = new RowEntry();
  #recording = false;

  constructor(sql: Sql, tables: readonly Table[]) {
    this.#sql = sql;
    this.#triggers = tables.flatMap((table) => ACTIONS.map((action) => ({ table, action })));
    // Without this, a row that REPLACE deletes fires no trigger.
    sql.db.pragma('recursive_triggers = ON');
    sql.db.function('note', { varargs: true }, (number: number, ...image: Image) => {
      const trigger = this.#triggers[number];
      if (trigger && (image[0] !== 0 || trigger.action === 'delete'))
        this.#entry.add(trigger.action, trigger.table, image);
      return null;
    });
  }

  /** Call it outside a transaction. Replaying is much quicker with no triggers at all than with idle ones. */
  record(on: boolean): void {
    if (on === this.#recording) return;
    const statements = this.#triggers.map(({ table, action }, number) =>
      on
        ? `CREATE TEMP TRIGGER note_${number} AFTER ${action} ON ${table.name}
           BEGIN SELECT note(${number}, ${noted(table, action)}); END`
        : `DROP TRIGGER note_${number}`,
    );
    this.#sql.db.exec(statements.join(';'));
    this.#recording = on;
  }

  /** The changes since the last time, if there were any. */
  take(): string | undefined {
    const entry = this.#entry;
    if (entry.size === 0) return undefined;
    this.#entry = new RowEntry();
    return entry.text();
  }
}

function noted(table: Table, action: Action): string {
  if (action === 'insert') return wholeImageOf(table, 'new');
  // A job's data never changes, and comparing it would read it twice.
  const changed = ({ name }: Column) =>
    action === 'delete' || name === 'data' ? '0' : `new.${name} IS NOT old.${name}`;
  const key = table.key.map((name) => `old.${name}`);
  return imageOf(table, action === 'update' ? 'new' : 'old', changed, key);
}
