import { once } from 'node:events';
import { contextOf } from '../../../client/internals.ts';
import { invalid } from '../../../model/errors.ts';
import type { Context } from '../../../runtime/context.ts';
import { ProcessGroups } from '../../../worker/isolation/process-groups.ts';
import type { Cli } from '../../cli.ts';
import { loadModule } from '../../input/user-module.ts';
import { serveReadiness, watchReadiness } from '../../readiness.ts';
import type { WorkFlags } from './flags.ts';
import { oneQueue } from './one-queue.ts';

/** What a supervised process tells its supervisor. */
export type Report = 'verdictq:started' | 'verdictq:cannot-start' | 'verdictq:ready' | 'verdictq:not-ready';

export async function work(cli: Cli, path: string | undefined, flags: WorkFlags): Promise<void> {
  const { untilEmpty, grace, supervised, queue } = flags;
  const report = (message: Report) => {
    if (supervised && process.connected) process.send?.(message);
  };
  const stops = [cli.shutdownRequested()];
  // A supervisor that was killed must leave no workers behind.
  if (supervised) stops.push(process.connected ? once(process, 'disconnect').then(() => {}) : Promise.resolve());
  const stopped = Promise.race(stops);
  const commands = new ProcessGroups();
  let ready = false;

  try {
    if (!supervised) await serveReadiness(cli, flags, () => ready);
    const start = queue === undefined ? await loadModule(path ?? '') : oneQueue(queue, path, flags, commands);
    const client = await cli.connect({ create: true });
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
      cli.logger.info({ queues, pid: process.pid }, 'Working');
      if (flags.readyPort !== undefined) {
        void watchReadiness(cli, client, stopped, (now) => {
          ready = now;
          report(now ? 'verdictq:ready' : 'verdictq:not-ready');
        });
      }
      await (untilEmpty ? allEmpty(context) : stopped);
    };
    await Promise.race([working(), stopped]);
    cli.logger.info({ pid: process.pid }, 'Stopping');
    await client.close({ grace });
    await commands.close();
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
