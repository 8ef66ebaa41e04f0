import { Socket } from 'node:net';
import pg from 'pg';
import { closedError, invalid } from '../../model/errors.ts';
import { LOCK_NOT_AVAILABLE, sqlState, unavailable } from './errors.ts';
import type { PostgresPool, Settings } from './options.ts';

const DEADLINE = 5000;
/** How long a closing connection may take to say goodbye. */
const GOODBYE = 1000;
/** A new connection has to plan every statement again, so an idle one is worth keeping. */
const IDLE = 60_000;

/** The pool, ours or the caller's, with a deadline on every statement. Nothing here depends on a session. */
export class Connections {
  /** For a connection outside the pool, if one can be made. */
  readonly config: pg.ClientConfig | undefined;
  readonly #pool: PostgresPool;
  readonly #own: pg.Pool | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #waiting = new Set<(error: unknown) => void>();
  #closed = false;

  constructor(url: string, { pool, maxConnections }: Settings) {
    const common = { keepAlive: true, keepAliveInitialDelayMillis: 10_000, connectionTimeoutMillis: DEADLINE };
    if (pool) {
      this.#pool = pool;
      // A pool hides its password from a spread.
      this.config = pool.options && { ...pool.options, ...common, password: Reflect.get(pool.options, 'password') };
      return;
    }
    this.config = { ...common, connectionString: url, fallback_application_name: 'verdictq' };
    checkUrl(this.config);
    this.#own = new pg.Pool({ ...this.config, max: maxConnections, idleTimeoutMillis: IDLE, stream: this.#socket });
    // The pool drops an idle connection that fails, and the next statement opens another.
    this.#pool = this.#own.on('error', () => {});
  }

  /** Rejects only with a `VerdictqError`. The caller says what shape its rows have. */
  query(text: string, values?: string[], deadline = DEADLINE): Promise<unknown[]> {
    if (this.#closed) return Promise.reject(closedError());
    return new Promise((resolve, reject) => {
      let client: Awaited<ReturnType<PostgresPool['connect']>> | undefined;
      const end = (destroy: boolean) => {
        if (!this.#waiting.delete(fail)) return;
        clearTimeout(timer);
        client?.off('error', fail);
        client?.release(destroy);
      };
      const fail = (error: unknown) => {
        end(sqlState(error) !== LOCK_NOT_AVAILABLE || values === undefined);
        reject(unavailable(error));
      };
      const timer = setTimeout(() => fail(new Error(`no answer came within ${deadline / 1000} s`)), deadline);
      this.#waiting.add(fail);
      this.#pool
        .connect()
        .then(async (connected) => {
          if (!this.#waiting.has(fail)) return connected.release();
          client = connected;
          client.on('error', fail);
          const { rows } = await client.query(text, values);
          end(false);
          resolve(rows);
        })
        .catch(fail);
    });
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    for (const fail of this.#waiting) fail(closedError());
    const timer = setTimeout(() => {
      for (const socket of this.#sockets) socket.destroy();
    }, GOODBYE);
    const gone = [...this.#sockets].map((socket) => new Promise((resolve) => socket.once('close', resolve)));
    await Promise.all([this.#own?.end(), ...gone]);
    clearTimeout(timer);
  }

  readonly #socket = (): Socket => {
    const socket = new Socket();
    this.#sockets.add(socket);
    return socket.once('close', () => this.#sockets.delete(socket));
  };
}

function checkUrl(config: pg.ClientConfig): void {
  try {
    new pg.Client(config);
  } catch (error) {
    // Only a missing certificate file is named, since any other error may quote the password.
    const file = error instanceof Error && 'path' in error ? ` The file ${error.path} cannot be read.` : '';
    throw invalid(
      `The store's URL is not valid.${file} Write postgres://user:password@host:5432/database, and percent-encode the password.`,
    );
  }
}
