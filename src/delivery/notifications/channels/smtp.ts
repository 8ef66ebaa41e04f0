import { addAbortListener } from 'node:events';
import { Readable } from 'node:stream';
import SMTPConnection, { type SMTPConnectionOptions, type SMTPEnvelope } from 'nodemailer/lib/smtp-connection';

export type Login = { user: string; pass: string } | undefined;

const IDLE = 5000;
const LIMITS = { connectionTimeout: 10_000, greetingTimeout: 10_000, socketTimeout: 60_000, socketCloseTimeout: 0 };

/** Kept connections to one server. Nodemailer's own pool would send again by itself, and cannot say how far a message got. */
export class SmtpPool {
  readonly #settings: SMTPConnectionOptions;
  readonly #login: Login;
  readonly #idle = new Map<SMTPConnection, NodeJS.Timeout>();

  constructor(settings: SMTPConnectionOptions, login: Login) {
    this.#settings = { ...LIMITS, ...settings };
    this.#login = login;
  }

  /** Gives the server's answer. `onWrite` is called once the server has accepted DATA, before the first byte leaves. */
  async send(envelope: SMTPEnvelope, mail: Buffer, { signal, onWrite }: { signal: AbortSignal; onWrite(): void }) {
    const connection = (await this.#reuse(signal)) ?? (await this.#open(signal));
    const content = new Readable({
      read() {
        onWrite();
        this.push(mail);
        this.push(null);
      },
    });
    await step(connection, signal, (done) => connection.send({ ...envelope, size: mail.length }, content, done));
    this.#idle.set(connection, setTimeout(() => this.#take(connection).quit(), IDLE).unref());
    return String(connection.lastServerResponse).slice(0, 1024);
  }

  close(): void {
    for (const connection of this.#idle.keys()) this.#take(connection).close();
  }

  /** The server may have closed a kept connection, and that must not cost a delivery an attempt. */
  async #reuse(signal: AbortSignal): Promise<SMTPConnection | undefined> {
    const [connection] = this.#idle.keys();
    if (!connection) return undefined;
    this.#take(connection);
    return step(connection, signal, (done) => connection.reset(done)).then(
      () => connection,
      () => undefined,
    );
  }

  async #open(signal: AbortSignal): Promise<SMTPConnection> {
    const connection = new SMTPConnection(this.#settings);
    // An error on an idle connection is found by the next reset.
    connection.on('error', () => {});
    await step(connection, signal, (done) => connection.connect(done));
    if (this.#login && connection.allowsAuth)
      await step(connection, signal, (done) => connection.login({ ...this.#login }, done));
    return connection;
  }

  #take(connection: SMTPConnection): SMTPConnection {
    clearTimeout(this.#idle.get(connection));
    this.#idle.delete(connection);
    return connection;
  }
}

/** One exchange, which may fail through its callback or through an event. Any failure closes the connection. */
async function step(connection: SMTPConnection, signal: AbortSignal, begin: (done: (error?: unknown) => void) => void) {
  let done = (_?: unknown) => {};
  // Nodemailer ends a connection just before it reports why, so the reason gets a turn to arrive.
  const onEnd = () => setImmediate(done, Object.assign(new Error('The connection closed'), { code: 'ECONNECTION' }));
  const subscription = addAbortListener(signal, () => done(signal.reason));
  try {
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      done = (error) => (error ? reject(error) : resolve());
      connection.on('error', done).on('end', onEnd);
      begin(done);
    });
  } catch (error) {
    connection.close();
    throw error;
  } finally {
    subscription[Symbol.dispose]();
    connection.off('error', done).off('end', onEnd);
  }
}
