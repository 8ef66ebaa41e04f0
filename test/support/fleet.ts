import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { scratchFolder, startProgram } from './processes.ts';

const WORKER = new URL('../behaviour/programs/worker.ts', import.meta.url);

export function startWorker(place, settings) {
  return startProgram(WORKER, { ...place, ...settings });
}

/** Worker processes that write one ledger. Resolves once all are working, and gives how to read it. */
export async function startFleet(size, place, settings) {
  const ledger = join(scratchFolder(), 'ledger');
  writeFileSync(ledger, '');
  const workers = Array.from({ length: size }, () =>
    startWorker(place, { ...settings, behaviour: 'keepLedger', ledger }),
  );
  await expect
    .poll(() => workers.every(({ messages }) => messages.includes('working')), { timeout: 50_000 })
    .toBe(true);
  return () =>
    readFileSync(ledger, 'utf8')
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line));
}
