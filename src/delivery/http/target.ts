import { unescape as percentDecoded } from 'node:querystring';
import { z } from 'zod';

/** A URL taken apart, so that what may be shown is separate from what may not. */
export interface Target {
  /** With no credentials and no fragment. */
  url: string;
  origin: string;
  /** With the query. */
  path: string;
  /** The URL's user and password, as the value of an `authorization` header. */
  authorization?: string;
}

export const METHODS = ['POST', 'PUT', 'PATCH', 'DELETE', 'GET', 'HEAD', 'OPTIONS'] as const;

const URL_RULE = 'must be an http:// or https:// URL of up to 4,096 characters, with no space or line break';
const MAX_HEADERS = 50;
const MAX_HEADER_BYTES = 8 * 1024;

/** The connection's own, and the signature's. */
const RESERVED = new Set([
  ...['host', 'content-length', 'transfer-encoding', 'connection', 'keep-alive', 'upgrade', 'expect', 'te', 'trailer'],
  ...['webhook-id', 'webhook-timestamp', 'webhook-signature'],
]);

/** Checks a URL, and gives its `Target`. */
export const httpUrl = z.string({ error: URL_RULE }).refine(isHttpUrl, URL_RULE).transform(targetOf);

function isHttpUrl(text: string): boolean {
  // The parser drops line breaks and mends slashes without a word, and the request would then go somewhere unmeant.
  if (text.length > 4096 || !/^https?:\/\/[^\s\p{Cc}/\\][^\s\p{Cc}]*$/iu.test(text) || !URL.canParse(text))
    return false;
  const { hostname, port } = new URL(text);
  return hostname.length <= 253 && port !== '0';
}

export function targetOf(text: string): Target {
  const { origin, pathname, search, username, password } = new URL(text);
  const target: Target = { url: origin + pathname + search, origin, path: pathname + search };
  if (username || password) {
    const credentials = `${percentDecoded(username)}:${percentDecoded(password)}`;
    target.authorization = `Basic ${Buffer.from(credentials).toString('base64')}`;
  }
  return target;
}

/** Checks custom headers, and gives them with lower-case names. */
export const httpHeaders = z
  .custom<Record<string, string>>(
    (value) => Object.prototype.toString.call(value) === '[object Object]',
    `must be a plain object, as in { authorization: 'Bearer …' }`,
  )
  .transform((given, context) => {
    const entries = Object.entries(given).map(([name, value]) => [name.toLowerCase(), value] as const);
    const message = headersFault(entries);
    if (message) context.addIssue({ code: 'custom', message });
    return Object.fromEntries(entries);
  });

function headersFault(entries: (readonly [string, unknown])[]): string | undefined {
  if (entries.length > MAX_HEADERS) return `may have at most ${MAX_HEADERS} entries`;
  const seen = new Set<string>();
  let bytes = 0;
  for (const [name, value] of entries) {
    // A bad name is not repeated, since it is often a whole header with its secret.
    if (!/^[\w!#$%&'*+.^`|~-]{1,128}$/.test(name))
      return 'has a name that is no header name. Use letters, digits and -';
    if (RESERVED.has(name)) return `may not set '${name}', which the sender sets itself`;
    if (seen.has(name)) return `has '${name}' twice`;
    seen.add(name);
    if (typeof value !== 'string' || /[^\t -~]/.test(value))
      return `has a value for '${name}' that is not ASCII text on one line`;
    bytes += name.length + value.length;
  }
  return bytes > MAX_HEADER_BYTES ? `may take at most ${MAX_HEADER_BYTES / 1024} KiB` : undefined;
}
