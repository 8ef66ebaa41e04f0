import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { atMost, realTimers } from '../../runtime/timers.ts';

/** How long a process has to end by itself once it is asked to, unless the user says. */
export const KILL_AFTER = 1000;

/** Windows has no process groups. There, Node ends the children that are not detached along with their parent. */
const HAS_GROUPS = process.platform !== 'win32';
/** How long the pipes of a process that has exited are still read. Only a descendant that left its group keeps them open. */
const LAST_OUTPUT = 500;
/** No event tells when the last of a group has gone. */
const LOOK_EVERY = 20;

/** Its input names the groups as they start (`12`) and end (`-12`), and closes when the parent is gone, however that went. */
const REAPER = `
  process.title = 'verdictq reaper';
  const groups = new Set();
  process.on('SIGTERM', () => {});
  require('node:readline')
    .createInterface({ input: process.stdin })
    .on('line', (id) => (id > 0 ? groups.add(-id) : groups.delete(+id)))
    .on('close', () => groups.forEach((group) => { try { process.kill(group, 'SIGKILL'); } catch {} }));`;

/** Runs a command only once a first line of input has come, which a parent that was killed as it started this never sends. */
const GATED_SHELL = 'read -r _ && exec /bin/sh -c "$0"';

/** How a process ended. With `error`, it never started. */
export interface Exit {
  code?: number | null;
  signal?: NodeJS.Signals | null;
  error?: Error;
}

/** A process and all that it starts. When it exits, the rest are killed. */
export class ProcessGroup {
  readonly leader: ChildProcess;
  /** Resolves once its output has been read. */
  readonly ended: Promise<Exit>;
  #grace: Promise<void> | undefined;
  #exited = false;
  #killed = false;

  constructor(leader: ChildProcess) {
    this.leader = leader;
    // A process need not read its input, and `ended` tells of its death.
    for (const pipe of leader.stdio ?? []) pipe?.on('error', () => {});
    this.ended = new Promise((resolve) => {
      leader.on('error', (error) => leader.pid ?? resolve({ error }));
      leader.once('exit', async (code, signal) => {
        const closed = new Promise((done) => leader.once('close', done));
        if (this.#grace) await this.#grace;
        this.signal('SIGKILL');
        this.#exited = true;
        await atMost(LAST_OUTPUT, closed);
        // If this process was blocked for all that time, it has yet to read.
        await new Promise(setImmediate);
        for (const pipe of leader.stdio) pipe?.destroy();
        resolve({ code, signal });
      });
    });
  }

  /** False from the moment that it exits or is sent SIGKILL, which is before `ended` resolves. */
  get alive(): boolean {
    return !this.#killed;
  }

  /** Answers whether any of them was left. */
  signal(signal: NodeJS.Signals | 0): boolean {
    const { pid } = this.leader;
    if (pid === undefined || this.#exited) return false;
    this.#killed ||= signal === 'SIGKILL';
    try {
      return process.kill(HAS_GROUPS ? -pid : pid, signal);
    } catch {
      return false;
    }
  }

  /** Sends SIGTERM, and SIGKILL after `delay`. A shell dies of the first at once, so what it started keeps that time without it. */
  terminate(delay: number): void {
    this.signal('SIGTERM');
    this.#grace ??= (async () => {
      const end = performance.now() + delay;
      while (performance.now() < end && this.signal(0)) await sleep(LOOK_EVERY);
      this.signal('SIGKILL');
    })();
  }

  /** Returns how to spare it. */
  killAfter(delay: number): () => void {
    const cancel = realTimers.after(delay, () => this.signal('SIGKILL'));
    this.leader.once('exit', cancel);
    if (this.#exited || this.leader.pid === undefined) cancel();
    return () => {
      cancel();
      this.leader.off('exit', cancel);
    };
  }
}

/**
 * Starts processes that cannot outlive this one. Each leads a group, so Ctrl-C does not reach it. A child in an endless
 * loop cannot notice that its parent was killed, so one more process, the reaper, does that for all of them.
 */
export class ProcessGroups {
  readonly #live = new Set<ProcessGroup>();
  #reaper: ChildProcess | undefined;

  start(file: string, args: string[], options: SpawnOptions): ProcessGroup {
    if (HAS_GROUPS) this.#reaper ??= this.#startReaper();
    const group = new ProcessGroup(spawn(file, args, { ...options, detached: HAS_GROUPS, windowsHide: true }));
    const { pid } = group.leader;
    if (pid === undefined) return group;
    this.#live.add(group);
    this.#reaper?.stdin?.write(`${pid}\n`);
    void group.ended.then(() => {
      this.#live.delete(group);
      this.#reaper?.stdin?.write(`${-pid}\n`);
    });
    return group;
  }

  /** The shell's command begins only when the reaper has been told of it, and its input is on its way. */
  startCommand(command: string, input: string, env: NodeJS.ProcessEnv): ProcessGroup {
    const group = HAS_GROUPS
      ? this.start('/bin/sh', ['-c', GATED_SHELL, command], { env })
      : this.start(command, [], { shell: true, env });
    group.leader.stdin?.end(HAS_GROUPS ? `\n${input}` : input);
    return group;
  }

  /** Waits for every group to end. */
  async close(): Promise<void> {
    await Promise.all([...this.#live].map(({ ended }) => ended));
    const reaper = this.#reaper;
    this.#reaper = undefined;
    if (reaper?.pid && reaper.kill('SIGKILL')) await once(reaper, 'exit');
  }

  #startReaper(): ChildProcess {
    const reaper = spawn(process.execPath, ['--eval', REAPER], {
      stdio: ['pipe', 'ignore', 'ignore'],
      env: { ...process.env, NODE_OPTIONS: undefined },
      detached: true,
    });
    const replace = (killed: boolean) => {
      // One that failed by itself would do so again, so it is replaced only when the next process starts.
      if (this.#reaper === reaper) this.#reaper = killed ? this.#startReaper() : undefined;
    };
    reaper.on('error', () => replace(false)).on('exit', (_, signal) => replace(signal === 'SIGKILL'));
    reaper.stdin?.on('error', () => {});
    for (const { leader } of this.#live) reaper.stdin?.write(`${leader.pid}\n`);
    return reaper;
  }
}
