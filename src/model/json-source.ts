import { compareNumber } from 'lossless-json';
import { MAX_DEPTH } from './json.ts';

/** What the text of some JSON says and its parsed value cannot. A scan stops at the first fault. */
export interface JsonSource {
  /** A number so large that JavaScript would change its digits. */
  rounded?: { number: string; path: (string | number)[] };
  tooDeep?: true;
  /** The text of the member that was asked for. */
  verbatim?: string;
}

/** Data of the greatest depth, within a job, within a batch, within a request. */
const MAX_NESTING = MAX_DEPTH + 3;
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|[{}[\],:]/g;

/**
 * Walks valid JSON, since on Node 20 a reviver is not shown the source of a value. The outermost object's
 * member named `verbatim` is kept as text, so it may hold any number.
 */
export function scanSource(text: string, verbatim?: string): JsonSource {
  const path: (string | number)[] = [];
  let previous = '';
  let memberAt = 0;
  let kept: string | undefined;
  for (const { 0: token, index } of text.matchAll(TOKENS)) {
    const last = path.length - 1;
    const step = path[last];
    if (last === 0 && step === verbatim && (token === ',' || token === '}')) kept = text.slice(memberAt, index).trim();
    if (token === '{' || token === '[') {
      if (path.push(token === '[' ? 0 : '') > MAX_NESTING) return { tooDeep: true };
    } else if (token === '}' || token === ']') {
      path.pop();
    } else if (token === ',') {
      if (typeof step === 'number') path[last] = step + 1;
    } else if (token === ':') {
      path[last] = String(JSON.parse(previous));
      if (last === 0) memberAt = index + 1;
    } else if (token[0] !== '"' && (verbatim === undefined || path[0] !== verbatim) && !survives(token)) {
      return { rounded: { number: token, path } };
    }
    previous = token;
  }
  return { verbatim: kept };
}

/** A fraction may lose its last digits, as in every JSON reader. An integer may not. */
function survives(number: string): boolean {
  const value = Number(number);
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return true;
  return Number.isFinite(value) && compareNumber(number, String(value)) === 0;
}
