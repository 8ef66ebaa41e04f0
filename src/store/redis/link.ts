import { setTimeout as sleep } from 'node:timers/promises';
import { closedError, VerdictqError } from '../../model/errors.ts';
import type { Address, Driver } from './address.ts';
import { SCRIPTS, type Script, sourceOf } from './scripts.ts';

export type Argument = string | number;

const CONNECT_PATIENCE = 5000;

const ADVICE: [RegExp, string][] = [
  [/^OOM/, 'It is out of memory. Raise maxmemory, or let workers and retention free some'],
  [/^MISCONF/, 'It cannot write to its disk. Free some space there'],
  [/^(NOAUTH|WRONGPASS|ERR.*(AUTH|password))/, 'Check the user and password in the URL'],
  [/^NOPERM/, `Allow this user the keys and channels verdictq:*, and scripts`],
  [/^MOVED/, 'It is a cluster. Use a redis+cluster:// URL'],
];

/** Replies of a server that will be well in a moment. */
const PASSING = /^(LOADING|READONLY|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|BUSY|NOREPLICAS|UNBLOCKED)/;

/** The connection for commands, and the meaning of its errors. */
export class Link {
  readonly address: Address;
  /** The queues known to be listed in their namespace. A server that comes back may have lost that. */
  readonly registered = new Set<string>();
  readonly #driver: Driver;
  #fault: Error | undefined;
  #closed = false;

  private constructor(address: Address) {
    this.address = address;
    this.#driver = address.dial();
    for (const event of ['error', 'node error']) {
      this.#driver.on(event, (fault: Error) => {
        // A cluster sums up its nodes' faults in words that name no cause.
        if (fault.name !== 'ClusterAllFailedError') this.#fault = fault;
      });
    }
    this.#driver.on('ready', () => {
      this.#fault = undefined;
      this.registered.clear();
    });
    // The driver sends a script's text again when the server has forgotten it.
    for (const script of SCRIPTS)
      this.#driver.defineCommand(`lua:${script}`, { numberOfKeys: 1, lua: sourceOf(script) });
  }

  static async open(address: Address): Promise<Link> {
    const link = new Link(address);
    const late = sleep(CONNECT_PATIENCE, undefined, { ref: false }).then(() => Promise.reject(new Error('No answer')));
    await link
      .ask((driver) => Promise.race([driver.connect(), late]))
      .catch((error) => {
        link.close();
        throw error;
      });
    return link;
  }

  async ask<Reply>(command: (driver: Driver) => Promise<Reply>): Promise<Reply> {
    try {
      return await command(this.#driver);
    } catch (error) {
      throw this.#closed ? closedError() : this.#explain(error);
    }
  }

  /** The caller names the type of the reply, which the script's header describes. */
  run<Reply>(script: Script, key: string, given: readonly Argument[] = []): Promise<Reply> {
    return this.ask((driver) => Reflect.get(driver, `lua:${script}`).call(driver, key, given));
  }

  close(): void {
    this.#closed = true;
    this.#driver.disconnect();
  }

  /** The driver's error holds the command's arguments, a password among them, so it is not kept as the cause. */
  #explain(error: unknown): VerdictqError {
    const isReply = (fault: unknown) => fault instanceof Error && fault.name === 'ReplyError';
    const fault = isReply(error) ? error : (this.#fault ?? error);
    const text = (fault instanceof Error ? fault.message || String(Reflect.get(fault, 'code')) : String(fault)).replace(
      /\.$/,
      '',
    );
    const retryable = !isReply(fault) || PASSING.test(text);
    const advice =
      ADVICE.find(([pattern]) => pattern.test(text))?.[1] ?? 'Check that it is running and well, and the URL';
    return new VerdictqError('STORE_UNAVAILABLE', `Cannot use Redis at ${this.address.label}: ${text}. ${advice}.`, {
      retryable,
    });
  }
}
