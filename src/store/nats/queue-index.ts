import Sqlite from 'better-sqlite3';
import { add } from '../sqlite/add.ts';
import { migrate } from '../sqlite/migrations.ts';
import { OpenQueue } from '../sqlite/open-queue.ts';
import { type QueueView, viewQueue } from '../sqlite/read.ts';
import { Sql } from '../sqlite/sql.ts';
import { readAddEntry } from './add-entry.ts';
import { Recorder } from './recorder.ts';
import { RowEntry, replayRows } from './row-entry.ts';
import { type Image, readTables, type Table, wholeImageOf } from './tables.ts';

const CACHE_KIB = 8192;
const COPY_CHARACTERS = 128 * 1024;
const USED_BYTES = `
  SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`;

/**
 * One queue in the SQLite store's own tables, so that lanes, tallies and lists are the same code. It is
 * disposable: a temporary file that has no name, and so is gone with its process however that ends.
 */
export class QueueIndex {
  readonly recorder: Recorder;
  readonly #sql = new Sql(new Sqlite(''));
  readonly #tables: Table[];

  constructor() {
    const { db } = this.#sql;
    db.pragma('journal_mode = MEMORY');
    db.pragma('temp_store = MEMORY');
    db.pragma(`cache_size = -${CACHE_KIB}`);
    migrate(this.#sql);
    this.#tables = readTables(this.#sql);
    this.recorder = new Recorder(this.#sql, this.#tables);
  }

  get bytes(): number {
    return this.#sql.value<number>(USED_BYTES).get() ?? 0;
  }

  begin(): void {
    this.#sql.run('BEGIN');
  }

  commit(): void {
    this.#sql.run('COMMIT');
  }

  /** Undoes whatever is not committed. */
  rollBack(): void {
    this.recorder.take();
    if (this.#sql.db.inTransaction) this.#sql.run('ROLLBACK');
  }

  view(now: number): QueueView {
    return viewQueue(this.#sql, '', '', now);
  }

  change<Result>(now: number, work: (queue: OpenQueue) => Result): { result: Result; wake: boolean } {
    const queue = new OpenQueue(this.#sql, '', '', now);
    const result = work(queue);
    queue.save();
    return { result, wake: queue.wake };
  }

  replayRows(text: string): void {
    replayRows(this.#sql, this.#tables, text);
  }

  /** Every index does this to the same rows at the same time, and so numbers the jobs and lanes alike. */
  replayAdd(text: string): void {
    const { now, jobs } = readAddEntry(text);
    this.change(now, (queue) => add(queue, jobs));
  }

  /** Entries that hold every row, each as it is when its entry is asked for. The index may change between them. */
  *copies(): Generator<string, undefined> {
    for (const table of this.#tables) {
      const { name, key } = table;
      // A row that comes later is in the log whole already, and chasing those might never end.
      const last = this.#sql
        .tuple<unknown[]>(`SELECT ${key} FROM ${name} ORDER BY ${key.map((column) => `${column} DESC`)} LIMIT 1`)
        .get();
      const bound = `(${key.map(() => '?')})`;
      const select = `SELECT ${wholeImageOf(table, name)}, ${key} FROM ${name} WHERE (${key}) <= ${bound}`;
      for (let after: unknown[] = []; last; ) {
        const entry = new RowEntry();
        const rows = this.#sql.tuple<[...Image, ...unknown[]]>(
          `${select} ${after.length > 0 ? `AND (${key}) > ${bound}` : ''} ORDER BY ${key}`,
        );
        for (const [mask, values, first, second, ...rowKey] of rows.iterate(last, after)) {
          entry.add('insert', table, [mask, values, first, second]);
          after = rowKey;
          if (entry.size >= COPY_CHARACTERS) break;
        }
        if (entry.size === 0) break;
        yield entry.text();
      }
    }
  }

  close(): void {
    this.#sql.db.close();
  }
}
