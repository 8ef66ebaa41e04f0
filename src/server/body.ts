import { z } from 'zod';
import { readAtMost } from '../delivery/http/bounded-read.ts';
import { invalid } from '../model/errors.ts';
import { MAX_DEPTH } from '../model/json.ts';
import { scanSource } from '../model/json-source.ts';
import { Refusal } from './refusal.ts';

export interface Body {
  value: unknown;
  /** The source text of the member that was asked for. */
  verbatim?: string;
}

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
  // Cancelling would cut the socket before the caller has the answer.
  const bytes = body ? await readAtMost(body.values({ preventCancel: true }), limit) : new Uint8Array();
  if (!bytes) throw tooLarge();
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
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

function scan(text: string, member: string | undefined): string | undefined {
  const { rounded, tooDeep, verbatim } = scanSource(text, member);
  if (tooDeep) throw new Refusal('TOO_LARGE', `The body is nested more than ${MAX_DEPTH} deep. Flatten it.`);
  if (!rounded) return verbatim;
  const where = z.core.toDotPath(rounded.path).slice(0, 200) || 'The body';
  throw invalid(`${where} is a number too large for JavaScript to hold exactly. Send it as a string.`);
}
