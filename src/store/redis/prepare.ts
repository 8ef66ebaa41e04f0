import { VerdictqError } from '../../model/errors.ts';
import { needsMigration, type Opening } from '../opening.ts';
import { eviction, reports } from './diagnose.ts';
import type { Link } from './link.ts';

const FORMAT = { version: 1, usableFrom: 1 };

/** Checks that the server and the stored format will do, and records the format in a new namespace. */
export async function prepare(link: Link, prefix: string, opening: Opening): Promise<void> {
  const masters = await reports(link);
  const old = masters.find(({ redis_version = '7' }) => Number.parseInt(redis_version, 10) < 7);
  if (old)
    throw new VerdictqError(
      'UNSUPPORTED',
      `This is Redis ${old.redis_version}, and verdictq needs 7.0 or later. Upgrade it.`,
    );

  const danger = masters.map(eviction).find(({ level }) => level !== 'ok');
  // Jobs can vanish, so this is said even to a program that gave no logger.
  if (danger && opening.logger) opening.logger.warn({ check: danger.check }, `${danger.message} ${danger.fix}`);
  else if (danger) process.emitWarning(`${danger.message} ${danger.fix}`, 'VerdictqWarning');

  const stored = await link.ask((redis) => redis.get(`${prefix}:format`));
  if (needsMigration(stored ? JSON.parse(stored) : { version: 0, usableFrom: 0 }, FORMAT.version, opening)) {
    await link.ask((redis) => redis.set(`${prefix}:format`, JSON.stringify(FORMAT), 'NX'));
  }
}
