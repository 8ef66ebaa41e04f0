import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { invalid } from '../model/errors.ts';

/** A small file's text, without a byte-order mark. */
export function readTextFile(path: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    if (error instanceof TypeError) throw invalid(`${path} is not UTF-8 text. Save it as UTF-8.`);
    throw invalid(`Cannot read ${resolve(path)}: ${Object(error).code}. Check the path.`);
  }
}
