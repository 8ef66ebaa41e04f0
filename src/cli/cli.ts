import { existsSync } from 'node:fs';
import { type Command, CommanderError } from 'commander';
import type { Client } from '../client/client.ts';
import type { Queue } from '../client/queue.ts';
import { invalid, VerdictqError } from '../model/errors.ts';
import { isError } from '../model/realm.ts';
import type { Logger } from '../store/opening.ts';
import { terminalLogger } from './output/logger.ts';
import { Progress } from './output/progress.ts';
import { withoutPasswords, writeLines } from './output/terminal.ts';

export const EXIT = { failed: 1, badInput: 2, checkFailed: 3 } as const;

/** One Ctrl-C can arrive twice: from the terminal, and passed on by npm or a supervisor. */
const REPEAT_WITHIN = 1000;

export interface GlobalFlags {
  store?: string;
  namespace?: string;
  postgresSchema?: string;
  postgresListen?: boolean;
  json?: boolean;
  migrate?: boolean;
  verbose?: boolean;
}

/** What every command is given: the store, the terminal and the process's end. */
export class Cli {
  readonly progress = new Progress();
  #program: Command | undefined;
  #client: Client | undefined;
  #onOutputEnded: () => void = () => process.exit();

  get flags(): GlobalFlags {
    return this.#program?.opts() ?? {};
  }

  /** Who is at the terminal, for a job's history. */
  get user(): string {
    return process.env.USER || process.env.USERNAME || 'cli';
  }

  get logger(): Logger {
    return terminalLogger(this.flags);
  }

  /** Runs the command line, closes the client, and sets the exit code. Never rejects. */
  async run(program: Command): Promise<void> {
    this.#program = program;
    // A reader that has seen enough, as `head` has, is no failure.
    process.stdout.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE') this.#fail(error);
      this.#onOutputEnded();
    });
    process.stderr.on('error', () => {});
    // Node's own report would put an error's text on the terminal as it is.
    process.on('uncaughtException', (error) => {
      this.#fail(error);
      process.exit(EXIT.failed);
    });
    await program.parseAsync().catch((error) => this.#fail(error));
    await this.#client?.close().catch((error) => this.#fail(error));
  }

  async storeUrl(): Promise<string> {
    return (await import('../client/connect.ts')).storeUrl(this.flags.store);
  }

  /** The command's one client. Without `create`, a SQLite file must be a store already, since its path may be a typo. */
  async connect({ create = false } = {}): Promise<Client> {
    if (this.#client) return this.#client;
    const { connect } = await import('../client/connect.ts');
    const url = await this.storeUrl();
    const { storeFile } = await import('../store/open.ts');
    const file = create ? undefined : storeFile(url);
    if (file !== undefined && !existsSync(file)) {
      throw new VerdictqError(
        'NOT_FOUND',
        `There is no store at ${file}. Check --store or VERDICTQ_STORE, or create it with \`verdictq migrate\`.`,
      );
    }
    const { namespace, postgresSchema: schema, postgresListen } = this.flags;
    const postgres = { schema, listen: postgresListen && switchedOn('VERDICTQ_POSTGRES_LISTEN') };
    const open = (migrate?: boolean) => connect(url, { namespace, migrate, postgres, logger: this.logger });
    this.#client = await open(file === undefined && this.flags.migrate).catch((error) => {
      // A file that is a store already is upgraded, as any other store is.
      if (file === undefined || !this.flags.migrate || !/This store has format/.test(error.message)) throw error;
      return open(true);
    });
    return this.#client;
  }

  /** A queue's handle, with a warning if the store has never seen the name. */
  async queue(name: string): Promise<Queue> {
    const client = await this.connect();
    const queue = client.queue(name);
    const { store, withRetry } = (await import('../client/internals.ts')).contextOf(client);
    const known = await withRetry(() => store.queues());
    if (!known.includes(name)) {
      const others = known.length > 0 ? `Its queues are ${known.slice(0, 20).join(', ')}.` : 'It has no queues.';
      this.note(`Namespace '${client.namespace}' has no queue '${name}' yet. ${others}`);
    }
    return queue;
  }

  /** The command's result: `value` as one line of JSON with `--json`, and otherwise the lines for people. */
  print(value: unknown, forPeople: () => string | readonly string[]): void {
    this.progress.clear();
    writeLines(process.stdout, this.flags.json ? [JSON.stringify(value ?? null)] : [forPeople()].flat());
  }

  /** A remark on standard error, which leaves the result fit for a pipe. */
  note(message: string): void {
    this.progress.clear();
    const text = withoutPasswords(message);
    writeLines(process.stderr, [this.flags.json ? JSON.stringify({ note: text }) : text]);
  }

  noteNextPage({ cursor }: { cursor?: string }): void {
    if (cursor && !this.flags.json) this.note(`There are more. For the next page, add --cursor ${cursor}`);
  }

  /**
   * From now on, SIGINT and SIGTERM resolve this promise and do not end the process. A second signal
   * interrupts the handlers that are still running, and calls `onForce`.
   */
  stopRequested(onForce?: () => void): Promise<void> {
    return new Promise((stop) => {
      let askedAt: number | undefined;
      const onSignal = () => {
        askedAt ??= performance.now();
        stop();
        if (performance.now() - askedAt < REPEAT_WITHIN) return;
        this.#client?.close({ grace: 0 }).catch((error) => this.#fail(error));
        onForce?.();
      };
      process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
      // With nothing left to wait for, as when a module has closed its client, no signal need come.
      process.once('beforeExit', () => stop());
    });
  }

  /** The same, and also when the output's reader goes, as `tee` does at Ctrl-C. For a command that has work to finish even then. */
  shutdownRequested(onForce?: () => void): Promise<void> {
    return new Promise((stop) => {
      this.#onOutputEnded = stop;
      void this.stopRequested(onForce).then(stop);
    });
  }

  #fail(error: unknown): void {
    this.progress.clear();
    if (error instanceof CommanderError && (error.exitCode === 0 || error.code === 'commander.help')) {
      process.exitCode = error.exitCode && EXIT.badInput;
      return;
    }
    const { code, text } = explain(error);
    const message = withoutPasswords(text);
    // Only a stack or commander's hint has lines of its own. In any other message, a line break is a job's text.
    const lines = error instanceof VerdictqError ? [`error: ${message}`] : `error: ${message}`.split('\n');
    writeLines(process.stderr, this.flags.json ? [JSON.stringify({ error: { code, message } })] : lines);
    process.exitCode = code === 'INVALID_ARGUMENT' || code === 'TOO_LARGE' ? EXIT.badInput : EXIT.failed;
  }
}

/** On unless the variable says otherwise. Commander would take any value, even `true`, for a `--no-` flag. */
function switchedOn(variable: string): boolean {
  const value = process.env[variable]?.trim() ?? '';
  if (/^(false|off|no|0)$/i.test(value)) return false;
  if (/^(true|on|yes|1|)$/i.test(value)) return true;
  throw invalid(`${variable} must be true or false.`);
}

function explain(error: unknown): { code: string; text: string } {
  if (error instanceof CommanderError) return { code: 'INVALID_ARGUMENT', text: error.message.replace(/^error: /, '') };
  if (!isError(error)) return { code: 'UNKNOWN', text: String(error) };
  const code = 'code' in error ? String(error.code) : 'UNKNOWN';
  // Anything else is a fault in code, most likely the user's module, and its stack is the way to it.
  const expected = error.name === 'VerdictqError' || 'syscall' in error;
  return { code, text: expected ? error.message : (error.stack ?? error.message) };
}
