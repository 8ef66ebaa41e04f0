import type { Finding } from '../contract.ts';
import type { Sql } from './sql.ts';

const FULL = 2;

export function diagnose(sql: Sql): Finding[] {
  const version = sql.value<string>('SELECT sqlite_version()').get() ?? '';
  const corrupts = version.localeCompare('3.51.3', 'en', { numeric: true }) < 0;
  return [
    corrupts
      ? {
          check: 'version',
          level: 'danger',
          message: `SQLite ${version} has a bug that can corrupt a file in WAL mode.`,
          fix: 'Install better-sqlite3 with SQLite 3.51.3 or later.',
        }
      : { check: 'version', level: 'ok', message: `SQLite ${version}.` },
    { check: 'durability', ...durability(sql) },
  ];
}

function durability(sql: Sql): Omit<Finding, 'check'> {
  if (sql.db.memory) {
    return {
      level: 'danger',
      message: 'The store is in memory and ends with this process.',
      fix: 'Use a file, as in sqlite:jobs.db.',
    };
  }
  if ((sql.value<number>('PRAGMA synchronous').get() ?? 0) >= FULL)
    return { level: 'ok', message: 'Every commit is synced to disk.' };
  return {
    level: 'warning',
    message: 'Commits survive a crash of any process, but the last ones can be lost on power loss.',
    fix: 'Add ?synchronous=full to the URL in every process.',
  };
}
