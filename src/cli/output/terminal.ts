/** Controls, line separators, and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/**
 * Text on one line, with whatever a terminal would obey written as an escape. JSON stays the same JSON, since
 * such characters occur only in its strings.
 */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (unit) =>
    unit === '\n' ? '\\n' : `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A URL can land in a message by being typed in the wrong place, with one slash if it was taken for a path. */
export function withoutPasswords(text: string): string {
  return text
    .replace(/(?<=\w\w)(?<!file)(:\/\/?)[^\s@]{0,512}@(?:[^\s@]{0,512}@)*/g, '$1***@')
    .replace(/(password=)[^\s&']+/gi, '$1***');
}

/** Each entry is one line, whatever it holds. */
export function writeLines(stream: NodeJS.WriteStream, lines: readonly string[]): void {
  if (lines.length > 0) stream.write(`${lines.map(printable).join('\n')}\n`);
}
