import { createHash } from 'node:crypto';

/** 32 hex digits that depend on `parts` alone. */
export function stableId(...parts: (string | number)[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}
