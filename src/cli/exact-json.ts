import { compareNumber } from 'lossless-json';
import { invalid } from '../model/errors.ts';

/** What any number beyond 2^53 has: 16 digits or an exponent. */
const MAYBE_LARGE = /\d{16}|\d[eE]\+?\d/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parses JSON, and refuses a number so large that JavaScript would change its digits. `subject` starts a message. */
export function parseExactly(text: string, subject: string): unknown {
  const value = parseJson(text, subject);
  if (!MAYBE_LARGE.test(text)) return value;
  for (const [token] of text.matchAll(STRING_OR_NUMBER)) {
    const number = Number(token);
    if (
      Math.abs(number) > Number.MAX_SAFE_INTEGER &&
      (!Number.isFinite(number) || compareNumber(token, String(number)))
    ) {
      throw invalid(
        `${subject} has the number ${token.slice(0, 40)}, which is too large for JavaScript and would be rounded. Put it in quotes.`,
      );
    }
  }
  return value;
}

function parseJson(text: string, subject: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`${subject} is not valid JSON: ${error instanceof Error ? error.message : error}.`);
  }
}
