import { once } from 'node:events';
import { contextOf } from '../client/internals.ts';
import { invalid } from '../model/errors.ts';
import type { Context } from '../worker/context.ts';
import type { Shell } from './shell.ts';
import { loadModule } from './user-module.ts';

export interface WorkFlags {
  untilEmpty?: boolean;
  processes?: number;
  grace?: number;
  /** This process was started by a supervisor. */
  supervised?: boolean;
}

/** What a supervised process tells its supervisor. */
export type Report = 'verdictq:started' | 'verdictq:cannot-start';

export async function work(shell: Shell, path: string, { untilEmpty, grace, supervised }: WorkFlags): Promise<void> {
  const report = (message: Report) => {
    if (supervised && process.connected) process.send?.(message);
  };
  const stops = [shell.stopRequested()];
  // A supervisor that was killed must leave no workers behind.
  if (supervised) stops.push(process.connected ? once(process, 'disconnect').then(() => {}) : Promise.resolve());
  const stopped = Promise.race(stops);

  try {
    const start = await loadModule(path);
    const client = await shell.connect({ create: true });
    const context = contextOf(client);
    const working = async () => {
      await start(client);
      const queues = [...new Set([...context.workers].map(({ queue }) => queue))];
      if (queues.length === 0) {
        throw invalid(
          `${path} left no worker running. Call client.queue(name).work(handler) on the client it is given.`,
        );
      }
      report('verdictq:started');
      shell.logger.info({ queues, pid: process.pid }, 'Working');
      await (untilEmpty ? allEmpty(context) : stopped);
    };
    await Promise.race([working(), stopped]);
    shell.logger.info({ pid: process.pid }, 'Stopping');
    await client.close({ grace });
  } catch (error) {
    report('verdictq:cannot-start');
    throw error;
  }
}

/** A job may add to a queue that was empty a moment ago, so this takes a round in which no run ended. */
async function allEmpty({ workers, events }: Context): Promise<void> {
  let again = true;
  events.on('settled', () => {
    again = true;
  });
  while (again) {
    again = false;
    await Promise.all([...workers].map((worker) => worker.idle()));
  }
}
