import { compareNumber } from 'lossless-json';
import { z } from 'zod';
import { invalid } from '../model/errors.ts';
import { MAX_DEPTH } from '../model/json.ts';
import { Refusal } from './refusal.ts';

export interface Body {
  value: unknown;
  /** The source text of the member that was asked for. */
  verbatim?: string;
}

/** Data of the greatest depth, within a job, within a batch, within the body. */
const MAX_NESTING = MAX_DEPTH + 3;
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|[{}[\],:]/g;

/**
 * Reads a JSON body of at most `limit` bytes. A number that JavaScript would round is refused, except
 * within the member named `verbatim`, whose text is kept as it came.
 */
export async function readBody(request: Request, limit: number, verbatim?: string): Promise<Body> {
  const text = await readText(request, limit);
  if (text === '') return { value: {} };
  // A form can post any text to another origin, but never under this type.
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? '')) {
    throw new Refusal('NOT_JSON', 'The body must be JSON. Send it with Content-Type: application/json.');
  }
  return { value: parse(text), verbatim: scan(text, verbatim) };
}

async function readText({ headers, body }: Request, limit: number): Promise<string> {
  const tooLarge = () => new Refusal('TOO_LARGE', `The body is over the limit of ${limit} bytes. Send less at a time.`);
  if (Number(headers.get('content-length')) > limit) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  // Cancelling would cut the socket before the caller has the answer.
  for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
    size += chunk.length;
    if (size > limit) throw tooLarge();
    chunks.push(chunk);
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw invalid('The body is not valid UTF-8.');
  }
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the text, which may hold a secret.
    throw invalid(`The body is not valid JSON${/ at position \d+/.exec(String(error))?.[0] ?? ''}.`);
  }
}

/** Walks valid JSON, since on Node 20 a reviver is not shown the source of a value. */
function scan(text: string, verbatim: string | undefined): string | undefined {
  const path: (string | number)[] = [];
  let previous = '';
  let memberAt = 0;
  let kept: string | undefined;
  for (const { 0: token, index } of text.matchAll(TOKENS)) {
    const last = path.length - 1;
    const step = path[last];
    if (last === 0 && step === verbatim && (token === ',' || token === '}')) kept = text.slice(memberAt, index).trim();
    if (token === '{' || token === '[') {
      if (path.push(token === '[' ? 0 : '') > MAX_NESTING)
        throw new Refusal('TOO_LARGE', `The body is nested more than ${MAX_DEPTH} deep. Flatten it.`);
    } else if (token === '}' || token === ']') {
      path.pop();
    } else if (token === ',') {
      if (typeof step === 'number') path[last] = step + 1;
    } else if (token === ':') {
      path[last] = String(JSON.parse(previous));
      if (last === 0) memberAt = index + 1;
    } else if (token[0] !== '"' && (verbatim === undefined || path[0] !== verbatim) && !survives(token)) {
      const where = z.core.toDotPath(path).slice(0, 200) || 'The body';
      throw invalid(`${where} is a number too large for JavaScript to hold exactly. Send it as a string.`);
    }
    previous = token;
  }
  return kept;
}

/** A fraction may lose its last digits, as in every JSON reader. An integer may not. */
function survives(number: string): boolean {
  const value = Number(number);
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return true;
  return Number.isFinite(value) && /e/i.test(number) && compareNumber(number, String(value)) === 0;
}
