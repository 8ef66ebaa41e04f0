import { useEffect, useState } from 'preact/hooks';

export type Query = Record<string, string | number | undefined>;

/** The page is served at the mount path itself, which may lack its closing slash. */
export const ROOT = `${location.origin}${location.pathname.replace(/\/?$/, '/')}`;

const TOKEN = `verdictq token ${ROOT}`;
const PATIENCE = 15_000;
const changes = new EventTarget();

let clockError = 0;

/** The server's time, so that a wrong clock in the browser does not put a past failure in the future. */
export function now(): number {
  return Date.now() - clockError;
}

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set(value: string | null) {
    if (value === null) sessionStorage.removeItem(TOKEN);
    else sessionStorage.setItem(TOKEN, value);
    changes.dispatchEvent(new Event('change'));
  },
};

/** A template tag that encodes what is put into a path. */
export function path(fixed: TemplateStringsArray, ...parts: string[]): string {
  return String.raw(fixed, ...parts.map(encodeURIComponent));
}

export function withQuery(base: string, query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return pairs.length > 0 ? `${base}?${new URLSearchParams(pairs)}` : base;
}

export async function request<Answer>(method: string, to: string, body?: object): Promise<Answer> {
  const secret = token.get();
  const response = await fetch(`${ROOT}api${to}`, {
    method,
    headers: {
      ...(secret && { authorization: `Bearer ${secret}` }),
      ...(body && { 'content-type': 'application/json' }),
    },
    body: body && JSON.stringify(body),
    signal: method === 'GET' ? AbortSignal.timeout(PATIENCE) : undefined,
  }).catch(() => {
    throw new ApiError(0, 'The server does not answer. Check that it is running, and your connection.');
  });
  // The header is cut to whole seconds, so only a larger difference means anything.
  const ahead = Date.now() - Date.parse(response.headers.get('date') ?? '');
  clockError = Math.abs(ahead) > 2000 ? ahead : 0;
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  throw new ApiError(
    response.status,
    answer?.error?.message ?? `The server gave an unexpected answer (${response.status}).`,
  );
}

/** Makes a change, and then has everything on the page read again. */
export function change<Answer>(method: string, to: string, body?: object): Promise<Answer> {
  return request<Answer>(method, to, body).finally(() => changes.dispatchEvent(new Event('change')));
}

export interface Resource<Value> {
  /** The latest answer, which outlasts a failure to refresh it. */
  value?: Value;
  error?: ApiError;
}

/** Reads a path, again `every` milliseconds while the tab is visible, and after each change. */
export function useResource<Value>(from: string, every = 2000): Resource<Value> {
  const [state, setState] = useState<Resource<Value> & { from: string }>({ from });
  useEffect(() => {
    let latest = 0;
    let timer: number | undefined;
    async function read() {
      clearTimeout(timer);
      const turn = ++latest;
      const result = await request<Value>('GET', from).then(
        (value) => ({ value, error: undefined }),
        (error: ApiError) => (error.status === 404 ? { value: undefined, error } : { error }),
      );
      if (turn !== latest) return;
      setState((before) => ({ ...(before.from === from && before), from, ...result }));
      if (!document.hidden) timer = window.setTimeout(read, every);
    }
    const listening = new AbortController();
    changes.addEventListener('change', read, listening);
    document.addEventListener('visibilitychange', read, listening);
    void read();
    return () => {
      latest += 1;
      clearTimeout(timer);
      listening.abort();
    };
  }, [from, every]);
  return state.from === from ? state : {};
}
