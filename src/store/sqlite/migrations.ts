import { randomUUID } from 'node:crypto';
import type { Format } from '../opening.ts';
import type { Sql } from './sql.ts';

export interface Migration {
  /** The oldest format whose release can use the store after this step. */
  usableFrom: number;
  sql: string;
}

/** The file may be the application's own database, so every name has a prefix and `user_version` is left alone. */
export const MIGRATIONS: readonly Migration[] = [
  {
    usableFrom: 1,
    sql: `
      CREATE TABLE verdictq_queues (
        id              INTEGER PRIMARY KEY,
        namespace       TEXT NOT NULL,
        name            TEXT NOT NULL,
        control_version INTEGER NOT NULL DEFAULT 0,
        paused          INTEGER NOT NULL DEFAULT 0,
        limits          TEXT NOT NULL DEFAULT '',
        running         INTEGER NOT NULL DEFAULT 0,
        starts          TEXT NOT NULL DEFAULT '',
        counter         INTEGER NOT NULL DEFAULT 0, -- numbers the places of jobs and the turns of lanes
        wakes           INTEGER NOT NULL DEFAULT 0, -- other processes watch this
        layers          TEXT NOT NULL DEFAULT '',
        UNIQUE (namespace, name)
      );

      CREATE TABLE verdictq_lanes (
        id        INTEGER PRIMARY KEY,
        queue     INTEGER NOT NULL,
        tenant    TEXT NOT NULL,
        key       TEXT NOT NULL,
        ready     INTEGER NOT NULL DEFAULT 0,
        scheduled INTEGER NOT NULL DEFAULT 0,
        running   INTEGER NOT NULL DEFAULT 0,
        opens_at  INTEGER,                    -- 0: in line; a time: look again then; NULL: only a write can open it
        turn      INTEGER NOT NULL,
        gate      TEXT NOT NULL DEFAULT '',   -- JSON: pause, override, hold, rate, breaker and head, if any
        UNIQUE (queue, tenant, key)
      );
      CREATE INDEX verdictq_lanes_in_line ON verdictq_lanes (queue, opens_at, turn) WHERE opens_at IS NOT NULL;

      CREATE TABLE verdictq_jobs (
        seq             INTEGER PRIMARY KEY,
        queue           INTEGER NOT NULL,
        id              TEXT NOT NULL,
        version         INTEGER NOT NULL DEFAULT 1,
        state           INTEGER NOT NULL,     -- 0 scheduled, 1 ready, 2 running, then the final states
        lane            INTEGER,              -- set while the job is in its lane's line: ready and not solo
        place           INTEGER NOT NULL,
        due_at          INTEGER,              -- set otherwise: run_at, the end of the lease, or changed_at once final
        priority        INTEGER NOT NULL DEFAULT 0,
        tenant          TEXT NOT NULL DEFAULT '',
        key             TEXT NOT NULL DEFAULT '',
        group_name      TEXT NOT NULL DEFAULT '',
        idempotency_key TEXT NOT NULL DEFAULT '',
        unique_name     TEXT NOT NULL DEFAULT '',
        bundle          TEXT NOT NULL DEFAULT '',
        bundle_id       TEXT NOT NULL DEFAULT '',
        created_at      INTEGER NOT NULL,
        run_at          INTEGER NOT NULL,
        changed_at      INTEGER NOT NULL,
        expires_at      INTEGER NOT NULL DEFAULT 0,
        token           TEXT,
        worker          TEXT,
        rider           INTEGER NOT NULL DEFAULT 0, -- runs on the permit of another job in its bundle
        solo            INTEGER NOT NULL DEFAULT 0,
        tried           INTEGER NOT NULL DEFAULT 0,
        sent            TEXT NOT NULL DEFAULT '',
        cause           TEXT NOT NULL DEFAULT '',
        code            TEXT NOT NULL DEFAULT '',
        kind            TEXT NOT NULL DEFAULT '',
        fingerprint     TEXT NOT NULL DEFAULT '',
        message         TEXT NOT NULL DEFAULT '',
        failed_at       INTEGER NOT NULL DEFAULT 0,
        history         TEXT NOT NULL DEFAULT '',
        data            TEXT NOT NULL
      );
      -- A plain job is in two indexes at a time. The rest are partial, and cost only the jobs that use them.
      CREATE UNIQUE INDEX verdictq_jobs_id ON verdictq_jobs (queue, id);
      CREATE INDEX verdictq_jobs_in_line ON verdictq_jobs (lane, priority DESC, place) WHERE lane IS NOT NULL;
      CREATE INDEX verdictq_jobs_due ON verdictq_jobs (queue, state, due_at) WHERE due_at IS NOT NULL;
      CREATE INDEX verdictq_jobs_expiring ON verdictq_jobs (queue, expires_at) WHERE expires_at > 0 AND state < 2;
      CREATE UNIQUE INDEX verdictq_jobs_idempotent ON verdictq_jobs (queue, tenant, idempotency_key)
        WHERE idempotency_key <> '';
      CREATE UNIQUE INDEX verdictq_jobs_unique ON verdictq_jobs (queue, tenant, unique_name)
        WHERE unique_name <> '' AND state < 3;
      CREATE INDEX verdictq_jobs_tenant ON verdictq_jobs (queue, tenant, id) WHERE tenant <> '';
      CREATE INDEX verdictq_jobs_key ON verdictq_jobs (queue, key, id) WHERE key <> '';
      CREATE INDEX verdictq_jobs_group ON verdictq_jobs (queue, group_name, id) WHERE group_name <> '';
      CREATE INDEX verdictq_jobs_bundling ON verdictq_jobs (queue, tenant, bundle)
        WHERE bundle <> '' AND bundle_id = '' AND state < 2;
      CREATE INDEX verdictq_jobs_bundled ON verdictq_jobs (queue, bundle_id, id) WHERE bundle_id <> '';
      CREATE INDEX verdictq_jobs_failed ON verdictq_jobs (queue, fingerprint, failed_at) WHERE fingerprint <> '';
      CREATE INDEX verdictq_jobs_tenant_failed ON verdictq_jobs (queue, tenant, fingerprint, failed_at)
        WHERE fingerprint <> '';

      -- scope is a tenant, or a line feed for the whole queue. A tally counts a state or a fingerprint.
      CREATE TABLE verdictq_tallies (
        queue       INTEGER NOT NULL,
        scope       TEXT NOT NULL,
        is_failure  INTEGER NOT NULL,
        name        TEXT NOT NULL,
        jobs        INTEGER NOT NULL,
        never_tried INTEGER NOT NULL,
        PRIMARY KEY (queue, scope, is_failure, name)
      ) WITHOUT ROWID;

      CREATE TABLE verdictq_records (
        version   INTEGER PRIMARY KEY AUTOINCREMENT,
        namespace TEXT NOT NULL,
        key       TEXT NOT NULL,
        value     TEXT NOT NULL,
        UNIQUE (namespace, key)
      );`,
  },
];

export function readFormat(sql: Sql): Format & { id?: string } {
  const exists = sql.value<number>(`SELECT 1 FROM sqlite_master WHERE name = 'verdictq_format'`).get();
  const stored = exists
    ? sql.row<Format & { id: string }>('SELECT version, usable_from AS usableFrom, id FROM verdictq_format').get()
    : undefined;
  return stored ?? { version: 0, usableFrom: 0 };
}

/** Runs inside a write transaction, so processes that start together apply each step once. */
export function migrate(sql: Sql, migrations = MIGRATIONS): void {
  const { version } = readFormat(sql);
  if (version === 0) {
    sql.db.exec(
      'CREATE TABLE verdictq_format (version INTEGER NOT NULL, usable_from INTEGER NOT NULL, id TEXT NOT NULL)',
    );
    sql.run('INSERT INTO verdictq_format VALUES (0, 0, ?)', randomUUID());
  }
  for (const step of migrations.slice(version)) {
    sql.db.exec(step.sql);
    sql.run('UPDATE verdictq_format SET version = version + 1, usable_from = ?', step.usableFrom);
  }
}
