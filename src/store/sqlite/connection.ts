import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import Sqlite, { type Database } from 'better-sqlite3';
import { closedError, invalid, VerdictqError } from '../../model/errors.ts';
import { needsMigration, type Opening } from '../opening.ts';
import { MIGRATIONS, migrate, readFormat } from './migrations.ts';
import type { SqliteOptions } from './options.ts';
import { Sql } from './sql.ts';

const LOCK_PATIENCE = 5000;
const LONGEST_TURN = 20;

/** The store's own connection, its transactions, and the meaning of its errors. */
export class Connection {
  readonly sql: Sql;
  readonly path: string;
  /** When this turn of the event loop first used the connection. */
  #turnStart: number | undefined;
  #storeId: string | undefined;
  readonly #borrowed = new WeakMap<object, Sql>();

  private constructor(path: string) {
    this.path = path;
    try {
      // SQLite's own busy timeout would freeze the event loop, so the waiting is done in `patiently`.
      this.sql = new Sql(new Sqlite(path, { timeout: 0 }));
    } catch (error) {
      throw this.#explain(error, true);
    }
  }

  static async open(path: string, opening: Opening, { synchronous = 'normal' }: SqliteOptions): Promise<Connection> {
    const connection = new Connection(path);
    const { db } = connection.sql;
    try {
      const outdated = needsMigration(await connection.read(readFormat), MIGRATIONS.length, opening);
      await connection.#patiently(() => db.pragma('journal_mode = WAL'));
      await connection.#patiently(() => {
        db.pragma(`synchronous = ${synchronous}`);
        // Each checkpoint syncs the disk, so they are spaced 16 MB apart and not the default 4.
        db.pragma('wal_autocheckpoint = 4000');
        db.pragma('journal_size_limit = 67108864');
        // SQLite's own default. With the driver's 16 MB, commits were slower, and the system caches the file anyway.
        db.pragma('cache_size = -2000');
        // Statements that write many rows keep an undo journal, which would otherwise spill to a file.
        db.pragma('temp_store = MEMORY');
      });
      if (outdated) await connection.write((sql) => migrate(sql));
      connection.#storeId = (await connection.read(readFormat)).id;
      return connection;
    } catch (error) {
      db.close();
      throw error;
    }
  }

  read<Result>(work: (sql: Sql) => Result, tx?: unknown): Promise<Result> {
    return this.#transact('BEGIN', work, tx);
  }

  write<Result>(work: (sql: Sql) => Result, tx?: unknown): Promise<Result> {
    return this.#transact('BEGIN IMMEDIATE', work, tx);
  }

  async #transact<Result>(begin: string, work: (sql: Sql) => Result, tx: unknown): Promise<Result> {
    if (tx === undefined) return this.#patiently(() => atomically(this.sql, work, begin, 'COMMIT', 'ROLLBACK'));
    try {
      return atomically(
        this.#borrow(tx),
        work,
        'SAVEPOINT verdictq',
        'RELEASE verdictq',
        'ROLLBACK TO verdictq; RELEASE verdictq',
      );
    } catch (error) {
      if (!isBusy(error)) throw this.#explain(error);
      throw invalid('tx could not write, because another connection did first. Open it with BEGIN IMMEDIATE.');
    }
  }

  async #patiently<Result>(work: () => Result): Promise<Result> {
    // The driver is synchronous, so a loop of awaited calls would otherwise starve every timer, renewals included.
    while (this.#turnIsLong()) await nextTurn();
    for (let tries = 1, start = performance.now(); ; tries++) {
      if (!this.sql.db.open) throw closedError();
      try {
        return work();
      } catch (error) {
        if (!isBusy(error) || performance.now() - start > LOCK_PATIENCE) throw this.#explain(error);
        await sleep(1 + Math.random() * Math.min(tries / 4, 15));
      }
    }
  }

  #turnIsLong(): boolean {
    if (this.#turnStart === undefined) {
      this.#turnStart = performance.now();
      setImmediate(() => {
        this.#turnStart = undefined;
      });
    }
    return performance.now() - this.#turnStart > LONGEST_TURN;
  }

  #borrow(tx: unknown): Sql {
    if (!isDatabase(tx)) throw invalid('tx must be a better-sqlite3 connection, after BEGIN IMMEDIATE.');
    if (!tx.inTransaction) throw invalid('tx has no open transaction. Run BEGIN IMMEDIATE on it first.');
    const known = this.#borrowed.get(tx);
    if (known) return known;
    const sql = new Sql(tx);
    if (readFormat(sql).id !== this.#storeId) {
      throw invalid(`tx is open on another database than the store, ${this.path}. Connect both to one file.`);
    }
    this.#borrowed.set(tx, sql);
    return sql;
  }

  #explain(error: unknown, opening = false): unknown {
    const code = codeOf(error);
    if (!(error instanceof Error) || !(opening || code.startsWith('SQLITE_'))) return error;
    if (code === 'SQLITE_NOTADB') {
      return invalid(`${this.path} is not a SQLite database. Name another file; one that does not exist is created.`);
    }
    if (code === 'ERR_DLOPEN_FAILED' || error.message.startsWith('Could not locate the bindings file')) {
      const fix = 'Allow its install script, and run: npm rebuild better-sqlite3';
      return new VerdictqError('STORE_UNAVAILABLE', `SQLite's driver is not built for this Node.js. ${fix}`, {
        cause: error,
      });
    }
    const [reason, retryable] = isBusy(error)
      ? ['another connection has held its write lock for 5 seconds. End that transaction', true]
      : [`${error.message.replace(/\.$/, '')}. Check the path, its permissions and the free space on its disk`, false];
    return new VerdictqError('STORE_UNAVAILABLE', `Cannot use the SQLite store ${this.path}: ${reason}.`, {
      cause: error,
      retryable,
    });
  }
}

function atomically<Result>(sql: Sql, work: (sql: Sql) => Result, begin: string, commit: string, undo: string): Result {
  sql.run(begin);
  try {
    const result = work(sql);
    sql.run(commit);
    return result;
  } catch (error) {
    // Some errors, a full disk among them, have rolled back already.
    if (sql.db.inTransaction) sql.db.exec(undo);
    throw error;
  }
}

/** By shape, since the application may have its own copy of the driver. */
function isDatabase(tx: unknown): tx is Database {
  return typeof tx === 'object' && tx !== null && 'prepare' in tx && 'inTransaction' in tx;
}

function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}

function isBusy(error: unknown): boolean {
  return codeOf(error).startsWith('SQLITE_BUSY');
}
