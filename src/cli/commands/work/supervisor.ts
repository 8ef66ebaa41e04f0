import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { invalid } from '../../../model/errors.ts';
import { type Cli, EXIT } from '../../cli.ts';
import { serveReadiness } from '../../readiness.ts';
import type { WorkFlags } from './flags.ts';
import type { Report } from './run.ts';

const MAX_PROCESSES = 256;
const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 10_000;
/** A process that lived this long was not in a crash loop. */
const STEADY_AFTER = 30_000;
/** Deaths in a row, with no process ever having started, after which the module is taken to be broken. */
const MAX_FALSE_STARTS = 5;
/** Beyond the grace period and `--kill-after`, for last writes. Only a blocked event loop takes longer. */
const KILL_AFTER = 15_000;

/** Runs this same command line in several processes, until each has finished or a signal comes. */
export async function supervise(cli: Cli, flags: WorkFlags): Promise<void> {
  const { processes = 1, untilEmpty, grace = 25_000, killAfter = 0 } = flags;
  if (processes > MAX_PROCESSES) throw invalid(`--processes is at most ${MAX_PROCESSES}.`);
  const children = new Set<ChildProcess>();
  const ready = new Set<ChildProcess>();
  const stopping = new AbortController();
  let everStarted = false;

  const signalAll = (signal: NodeJS.Signals) => {
    for (const child of children) child.kill(signal);
  };
  const stop = () => {
    if (stopping.signal.aborted) return;
    stopping.abort();
    signalAll('SIGTERM');
    setTimeout(() => signalAll('SIGKILL'), Math.min(grace + killAfter + KILL_AFTER, 2 ** 31 - 1)).unref();
  };
  void cli.shutdownRequested(() => signalAll('SIGTERM')).then(stop);

  async function runOnce() {
    const [program = '', ...args] = process.argv.slice(1);
    const child = fork(
      program,
      args.toSpliced(args.includes('--') ? args.indexOf('--') : args.length, 0, '--supervised'),
    );
    children.add(child);
    let refused = false;
    child.on('message', (message: Report) => {
      everStarted ||= message === 'verdictq:started';
      refused ||= message === 'verdictq:cannot-start';
      if (message === 'verdictq:ready') ready.add(child);
      if (message === 'verdictq:not-ready') ready.delete(child);
    });
    const [code, signal]: (number | string | null)[] = await once(child, 'close');
    children.delete(child);
    ready.delete(child);
    return { pid: child.pid, code: code ?? undefined, signal: signal ?? undefined, refused };
  }

  async function keepOneRunning(): Promise<void> {
    for (let deaths = 1; !stopping.signal.aborted; deaths++) {
      const startedAt = performance.now();
      const { refused, ...ending } = await runOnce();
      if (stopping.signal.aborted) {
        // One that the signal caught while it was still loading had claimed nothing.
        if (ending.code || ending.signal === 'SIGKILL') process.exitCode ||= EXIT.failed;
        return;
      }
      if (untilEmpty && ending.code === 0) return;
      if (!everStarted && (refused || deaths >= MAX_FALSE_STARTS)) {
        cli.logger.error(ending, 'The module does not start');
        process.exitCode = ending.code || EXIT.failed;
        return stop();
      }
      if (performance.now() - startedAt > STEADY_AFTER) deaths = 1;
      cli.logger.warn(ending, 'A process ended; starting another');
      const pause = Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (deaths - 1));
      await sleep(pause, undefined, { signal: stopping.signal }).catch(() => {});
    }
  }

  await serveReadiness(cli, flags, () => ready.size === processes && !stopping.signal.aborted);
  await Promise.all(Array.from({ length: processes }, keepOneRunning));
}
