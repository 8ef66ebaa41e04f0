import { TransientFailure, Undeliverable } from '../../model/verdict.ts';
import { concealed } from './concealed.ts';

/** The other side gave a status. */
export interface Answered {
  sent: 'yes';
  status: number;
  /** By lower-case name. */
  headers: Record<string, string | string[] | undefined>;
  /** At most the first 16 KiB, read as UTF-8. */
  body: string;
  /** Whether there was, or might have been, more. */
  truncated: boolean;
  /** Milliseconds. */
  duration: number;
}

export interface Unanswered {
  sent: 'no' | 'maybe';
  /** `address_blocked`, `timeout`, `connect_timeout`, `connection_closed`, `bad_response`, one that begins `proxy_`, or the system's own. */
  code: string;
  /** It may name the host, and never the path, a header or the body. */
  message: string;
  duration: number;
}

/** What became of one request. */
export type Exchange = Answered | Unanswered;

/** What a run keeps of its request, as `run.detail`. */
export interface WireDetail {
  status?: number;
  /** Milliseconds. */
  duration: number;
  /** The first 1,024 characters of the response's body. */
  response?: string;
  truncated?: true;
}

const SHOWN = 1024;

/** For `job.note`. A receiver may echo the request, so each of `secrets` is blanked out. */
export function detailOf(exchange: Exchange, secrets: readonly string[] = []): WireDetail {
  if (exchange.sent !== 'yes') return { duration: exchange.duration };
  const { status, duration, body, truncated } = exchange;
  const detail: WireDetail = { status, duration };
  const text = body && concealed(body, secrets);
  if (text) detail.response = printable(text.slice(0, SHOWN));
  if (truncated || text.length > SHOWN) detail.truncated = true;
  return detail;
}

/** A response ends up on terminals, which obey control characters. */
function printable(text: string): string {
  return text.toWellFormed().replace(/[^\P{Cc}\t\r\n]/gu, '\uFFFD');
}

/** The verdict on a request that got no status. */
export function failureOf({ sent, code, message }: Unanswered): Error {
  const misconfigured = code === 'address_blocked' || code === 'proxy_refused';
  return new (misconfigured ? Undeliverable : TransientFailure)(message, { code, sent });
}

/** The wait that a response asks for, in milliseconds and at most `cap`. A wait of nothing is no request. */
export function retryAfterOf({ headers }: Answered, now: number, cap: number): number | undefined {
  const text = [headers['retry-after']].flat()[0]?.trim() ?? '';
  const wait = /^\d+(\.\d+)?$/.test(text) ? Number(text) * 1000 : httpDate(text) - now;
  return wait > 0 && cap > 0 ? Math.min(Math.ceil(wait), cap) : undefined;
}

/** Every form begins with the day's name, and is in GMT even where it does not say so. */
function httpDate(text: string): number {
  return /^[a-z]{3}/i.test(text) ? Date.parse(text.endsWith('GMT') ? text : `${text} GMT`) : Number.NaN;
}
