import { VerdictqError } from '../model/errors.ts';

/** Called as pino is, with fields and then a message. `console` fits too. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

/** What every store is opened with, beside its URL and its own options. */
export interface Opening {
  namespace: string;
  /** Whether to create and migrate what the store needs. */
  migrate: boolean;
  /** `undefined` if the user gave none. */
  logger: Logger | undefined;
}

/** What a store records about its own layout. */
export interface Format {
  /** How many migrations have been applied; 0 for a store that is not set up. */
  version: number;
  /** The oldest format whose release can still use the store, so that neighbouring releases can overlap. */
  usableFrom: number;
}

/** Whether the store must be migrated to `current`. Refuses one that this release cannot or may not use. */
export function needsMigration(stored: Format, current: number, { migrate }: Pick<Opening, 'migrate'>): boolean {
  if (stored.usableFrom > current) {
    throw new VerdictqError(
      'UNSUPPORTED',
      `This store is too new: a later release of verdictq wrote it in format ${stored.version}, and this release knows format ${current}. Upgrade verdictq.`,
    );
  }
  if (stored.version >= current) return false;
  if (migrate) return true;
  const state =
    stored.version === 0 ? 'is not set up' : `has format ${stored.version} and this release needs ${current}`;
  throw new VerdictqError('UNSUPPORTED', `This store ${state}, and migrate is false. Run \`verdictq migrate\` first.`);
}
