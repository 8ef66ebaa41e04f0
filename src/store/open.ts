import { invalid } from '../model/errors.ts';
import type { Store } from './contract.ts';
import type { Opening } from './opening.ts';
import type { SqliteOptions } from './sqlite/options.ts';

/** Options for one kind of store. Those of the other kinds are ignored, so that only the URL need change. */
export interface StoreOptions {
  sqlite?: SqliteOptions;
}

/** Loads only the driver that the URL names. */
export async function openStore(
  url: string,
  opening: Opening,
  given: Partial<Record<string, unknown>> = {},
): Promise<Store> {
  const scheme = /^([a-z+]{2,20}):/i.exec(url)?.[1]?.toLowerCase();
  switch (scheme) {
    case 'sqlite':
      return (await import('./sqlite/store.ts')).openSqlite(url, opening, given.sqlite);
    default:
      // The URL may hold a password, even where its scheme should be, so none of it is shown.
      throw invalid(
        `The store's URL must start with sqlite:, postgres://, redis://, rediss://, redis+cluster://, nats:// or tls://. For a file, write sqlite:jobs.db.`,
      );
  }
}
