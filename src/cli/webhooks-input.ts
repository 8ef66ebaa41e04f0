import { isUtf8 } from 'node:buffer';
import { Option } from 'commander';
import { readAtMost } from '../delivery/http/bounded-read.ts';
import type { Webhooks, WebhooksOptions } from '../delivery/webhooks/index.ts';
import { invalid, VerdictqError } from '../model/errors.ts';
import { MAX_DATA_BYTES } from '../model/json.ts';
import type { Shell } from './shell.ts';

export async function openHooks(
  shell: Shell,
  { create, ...options }: WebhooksOptions & { create?: boolean } = {},
): Promise<Webhooks> {
  const { webhooks } = await import('../delivery/webhooks/index.ts');
  return webhooks(await shell.connect({ create }), options);
}

/** The variable keeps a secret out of the process list and the shell's history. */
export function secretOption(does: string): Option {
  return new Option('--secret <secret>', does).env('VERDICTQ_WEBHOOK_SECRET');
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** Not one of commander's parsers, whose errors repeat the value. */
export function headersFrom(lines: string[] | undefined): Record<string, string> | undefined {
  const entries = lines?.map((line) => {
    const colon = line.indexOf(':');
    if (colon < 1) throw invalid(`--header takes a name, a colon and a value, as in 'x-key: value'.`);
    return [line.slice(0, colon), line.slice(colon + 1).trim()];
  });
  if (entries && new Set(entries.map(([name]) => name)).size < entries.length)
    throw invalid('--header names one header twice. Join the values with a comma.');
  return entries && Object.fromEntries(entries);
}

/** The argument, or for `-` standard input, which is text unless it is not UTF-8. */
export async function bodyFrom(argument: string | undefined): Promise<string | Uint8Array | undefined> {
  if (argument !== '-') return argument;
  const bytes = await readAtMost(process.stdin, MAX_DATA_BYTES);
  if (!bytes) throw new VerdictqError('TOO_LARGE', `Standard input is over ${MAX_DATA_BYTES / 1024} KiB. Send less.`);
  return isUtf8(bytes) ? bytes.toString() : bytes;
}

export async function textFrom(argument: string | undefined): Promise<string | undefined> {
  const body = await bodyFrom(argument);
  if (body instanceof Uint8Array) throw invalid('Standard input is not UTF-8 text. Give JSON.');
  return body?.trim();
}
