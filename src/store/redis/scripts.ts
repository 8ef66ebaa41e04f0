import { readFileSync } from 'node:fs';

export const SCRIPTS = [
  'add',
  'aged',
  'claim',
  'extend',
  'get',
  'lanes',
  'overdue',
  'promote',
  'put-records',
  'rare',
  'register',
  'set-control',
  'set-lane',
  'survey',
  'walk',
  'write',
] as const;

export type Script = (typeof SCRIPTS)[number];

function read(name: string): string {
  return readFileSync(new URL(`./lua/${name}.lua`, import.meta.url), 'utf8');
}

/** A script's text, with its line `-- Uses: a b` replaced by those files of `lua/shared`. */
export function sourceOf(script: Script): string {
  const included = (_: string, names: string) =>
    names
      .split(' ')
      .map((name) => read(`shared/${name}`))
      .join('\n');
  return read(script).replace(/^-- Uses: (.*)$/m, included);
}
