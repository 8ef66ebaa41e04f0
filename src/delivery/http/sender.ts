import { addAbortListener, setMaxListeners } from 'node:events';
import { Agent, type Dispatcher } from 'undici';
import { guardedConnector } from './connector.ts';
import type { Answered, Exchange } from './exchange.ts';
import type { NetworkOptions } from './network.ts';

export interface HttpRequest {
  origin: string;
  /** With the query. */
  path: string;
  method: string;
  headers: Record<string, string>;
  body?: string | Uint8Array;
  /** Milliseconds for all of it, from DNS to the end of the response. */
  timeout: number;
  /** Or a function that subscribes to the abort, and calls back at once if it is past. A signal is costly to make. */
  signal?: AbortSignal | ((listener: (reason: unknown) => void) => void);
  /** Called just before the first byte leaves. */
  onWrite?(): void;
}

const MAX_RESPONSE_BYTES = 16 * 1024;
/** The status is the verdict, so a slow body is not worth a slot for longer. */
const BODY_WAIT = 1000;

const CODES: Record<string, string> = {
  UND_ERR_CONNECT_TIMEOUT: 'connect_timeout',
  UND_ERR_SOCKET: 'connection_closed',
  UND_ERR_HEADERS_OVERFLOW: 'bad_response',
};

/** Makes HTTP/1.1 requests over kept connections. It follows no redirect and repeats nothing. */
export class Sender {
  readonly #closing = new AbortController();
  readonly #agent: Agent;

  constructor(network: NetworkOptions<number> = {}) {
    setMaxListeners(0, this.#closing.signal);
    const connect = guardedConnector(network, this.#closing.signal);
    // undici's own timeouts restart with every byte, so they bound nothing.
    this.#agent = new Agent({ connect, headersTimeout: 0, bodyTimeout: 0 });
  }

  /** Never rejects: a failure is an exchange that was not answered. */
  send(request: HttpRequest): Promise<Exchange> {
    return new Promise((resolve) => {
      const { origin, path, method, headers, body } = request;
      const witness = new Witness(request, resolve);
      if (witness.watching) this.#agent.dispatch({ origin, path, method, headers, body, idempotent: false }, witness);
    });
  }

  /** Ends every connection. */
  async close(): Promise<void> {
    const destroyed = this.#agent.destroy();
    this.#closing.abort();
    await destroyed;
  }
}

/** Follows one request, and says how far it got. An error's code cannot: a reset comes both before and after the write. */
class Witness implements Dispatcher.DispatchHandler {
  readonly #request: HttpRequest;
  readonly #startedAt = performance.now();
  readonly #deadline: NodeJS.Timeout;
  readonly #chunks: Buffer[] = [];
  #resolve: ((exchange: Exchange) => void) | undefined;
  #bodyDeadline: NodeJS.Timeout | undefined;
  /** Set once writing has begun. */
  #controller: Dispatcher.DispatchController | undefined;
  #head: Pick<Answered, 'status' | 'headers'> | undefined;
  readonly #subscription: Disposable | undefined;
  #bytes = 0;

  constructor(request: HttpRequest, resolve: (exchange: Exchange) => void) {
    this.#request = request;
    this.#resolve = resolve;
    this.#deadline = setTimeout(() => this.#timeOut(), request.timeout);
    const { signal } = request;
    if (typeof signal === 'function') signal((reason) => this.#giveUp(reason));
    else if (signal?.aborted) this.#giveUp(signal.reason);
    else if (signal) this.#subscription = addAbortListener(signal, () => this.#giveUp(signal.reason));
  }

  get watching(): boolean {
    return this.#resolve !== undefined;
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    // A pending connect cannot be aborted, and `sent: 'no'` may already be on record.
    if (!this.watching) {
      controller.abort(new Error('The request was given up before it connected'));
      return;
    }
    this.#controller = controller;
    this.#request.onWrite?.();
  }

  onResponseStart(_: unknown, status: number, headers: Answered['headers']): void {
    if (status < 200) return;
    this.#head = { status, headers };
    const empty = status === 204 || headers['content-length'] === '0';
    if (!empty) this.#bodyDeadline = setTimeout(() => this.#timeOut(), BODY_WAIT);
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes > MAX_RESPONSE_BYTES) this.#giveUp(new Error('The response is too long'));
  }

  onResponseEnd(): void {
    this.#end(undefined);
  }

  onResponseError(_: unknown, error: Error): void {
    this.#end(error);
  }

  #timeOut(): void {
    const [code, what] = this.#controller ? ['timeout', 'No answer'] : ['connect_timeout', 'No connection'];
    this.#giveUp(Object.assign(new Error(`${what} within ${this.#request.timeout} ms`), { code }));
  }

  #giveUp(reason: unknown): void {
    const error = reason instanceof Error ? reason : new Error('The request was aborted');
    this.#end(error);
    this.#controller?.abort(error);
  }

  #end(error: Error | undefined): void {
    const resolve = this.#resolve;
    if (!resolve) return;
    this.#resolve = undefined;
    clearTimeout(this.#deadline);
    clearTimeout(this.#bodyDeadline);
    this.#subscription?.[Symbol.dispose]();
    const duration = Math.round(performance.now() - this.#startedAt);
    if (this.#head) {
      const { status, headers } = this.#head;
      const body = this.#bytes ? Buffer.concat(this.#chunks).toString('utf8', 0, MAX_RESPONSE_BYTES) : '';
      resolve({ sent: 'yes', status, headers, body, truncated: error !== undefined, duration });
    } else {
      resolve({ sent: this.#controller ? 'maybe' : 'no', ...explain(error, this.#request.origin), duration });
    }
  }
}

function explain(error: Error | undefined, origin: string): { code: string; message: string } {
  // With several addresses, Node reports an error for each under one that has no message.
  const first: unknown = error instanceof AggregateError ? error.errors[0] : error;
  const { code, name, message }: Partial<NodeJS.ErrnoException> = first instanceof Error ? first : {};
  const known = typeof code === 'string' ? (CODES[code] ?? code) : 'request_failed';
  return { code: name === 'HTTPParserError' ? 'bad_response' : known, message: `${origin}: ${message?.trim()}` };
}
