// What a producer and a worker process both start with.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../src/index.ts';
import { openLedger } from './ledger.ts';

export const settings = JSON.parse(process.argv[2]);
export const ledger = openLedger(settings.folder, settings.name);

process.on('disconnect', () => process.exit(1));

/** Any other error ends the process, which the checker counts against the library. */
export async function untilAvailable(call) {
  for (; ; await sleep(100)) {
    try {
      return await call();
    } catch (error) {
      if (error.code !== 'STORE_UNAVAILABLE') throw error;
    }
  }
}

export function join() {
  const note = ({ err, queue }, message) => ledger.write('logged', { message, queue, error: err?.message });
  const logger = { debug() {}, info() {}, warn() {}, error: note };
  const { url, namespace, timeout, storeOptions } = settings;
  return untilAvailable(() => connect(url, { namespace, logger, timeout, ...storeOptions }));
}
