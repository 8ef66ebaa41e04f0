import { VerdictqError } from '../../model/errors.ts';
import type { Sql } from '../sqlite/sql.ts';
import type { Image, Table } from './tables.ts';

export const ACTIONS = ['insert', 'update', 'delete'] as const;
export type Action = (typeof ACTIONS)[number];

/** JSON text holds no NUL, so that can part an entry's head from its raw texts, and those from each other. */
export const BETWEEN_TEXTS = '\0';

type Shape = [action: Action, table: string, columns: string[]];

interface Head {
  shapes: Shape[];
  /** The number of a shape, the row's key unless it is an insert, and the values that are not raw. */
  rows: [shape: number, ...values: unknown[]][];
}

/** Builds an entry of row changes. It names its tables and columns, and so outlasts a change in their order. */
export class RowEntry {
  /** About its length in characters. */
  size = 0;
  readonly #numbers = new Map<string, number>();
  readonly #shapes: Shape[] = [];
  readonly #rows: string[] = [];
  readonly #texts: string[] = [];

  add(action: Action, table: Table, [mask, values, first, second]: Image): void {
    this.#rows.push(`[${this.#shape(action, table, mask)},${values}]`);
    if (first !== null) this.#texts.push(first);
    if (second !== null) this.#texts.push(second);
    this.size += values.length + (first?.length ?? 0) + (second?.length ?? 0);
  }

  text(): string {
    return [`{"shapes":${JSON.stringify(this.#shapes)},"rows":[${this.#rows}]}`, ...this.#texts].join(BETWEEN_TEXTS);
  }

  #shape(action: Action, table: Table, mask: number): number {
    const name = `${mask}${action}${table.name}`;
    const known = this.#numbers.get(name);
    if (known !== undefined) return known;
    // A table may have more columns than a bitwise operator has bits.
    const columns = table.columns.filter((_, bit) => Math.floor(mask / 2 ** bit) % 2 === 1);
    this.#numbers.set(name, this.#shapes.length);
    return this.#shapes.push([action, table.name, columns.map((column) => column.name)]) - 1;
  }
}

/**
 * Makes the changes in the order in which they were first made. While a log is read from its base,
 * a change may come before the copy of its row, and does nothing; the copy then holds it.
 */
export function replayRows(sql: Sql, tables: readonly Table[], text: string): void {
  const texts = text.split(BETWEEN_TEXTS);
  const { shapes, rows }: Head = JSON.parse(texts[0] ?? '');
  const plans = shapes.map((shape) => plan(tables, shape));
  let at = 1;
  for (const [shape, ...values] of rows) {
    const { statement, keys, raws } = plans[shape] ?? unreadable();
    const key = values.splice(0, keys);
    for (const end = at + raws; at < end; at++) values.push(texts[at]);
    sql.run(statement, values, key);
  }
}

/** The names come from the server, so only those that the schema has reach a statement. */
function plan(tables: readonly Table[], [action, tableName, names]: Shape) {
  const table = tables.find(({ name }) => name === tableName) ?? unreadable();
  const columns = names.map((name) => table.columns.find((column) => column.name === name) ?? unreadable());
  const where = `WHERE ${table.key.map((name) => `${name} = ?`).join(' AND ')}`;
  const statements: Record<Action, string> = {
    insert: `INSERT OR IGNORE INTO ${table.name} (${names}) VALUES (${names.map(() => '?')})`,
    update: `UPDATE ${table.name} SET ${names.map((name) => `${name} = ?`)} ${where}`,
    delete: `DELETE FROM ${table.name} ${where}`,
  };
  return {
    statement: statements[action],
    keys: action === 'insert' ? 0 : table.key.length,
    raws: columns.filter(({ raw }) => raw).length,
  };
}

function unreadable(): never {
  throw new VerdictqError('UNSUPPORTED', 'A later release of verdictq has written to this queue. Upgrade verdictq.');
}
