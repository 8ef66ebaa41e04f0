// What really happened, written outside the store by those who saw it.
import { closeSync, openSync, readdirSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';

/** Milliseconds on the machine's monotonic clock, which all processes share and a wrong date does not touch. */
export const instant = () => Number(process.hrtime.bigint() / 1000n) / 1000;

/** Each entry is in the kernel's hands before `write` returns, so it survives a SIGKILL. */
export function openLedger(folder, author) {
  const file = openSync(join(folder, `${author}.ledger`), 'a');
  return {
    write: (event, fields) => void writeSync(file, `${JSON.stringify({ event, at: instant(), author, ...fields })}\n`),
    close: () => closeSync(file),
  };
}

export function readLedgers(folder) {
  return readdirSync(folder)
    .filter((name) => name.endsWith('.ledger'))
    .flatMap((name) => readFileSync(join(folder, name), 'utf8').split('\n').slice(0, -1))
    .map((line) => JSON.parse(line))
    .sort((one, other) => one.at - other.at);
}
