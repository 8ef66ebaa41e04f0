// What the channels that speak HTTP share.
import { z } from 'zod';
import { servicesOf } from '../../../client/internals.ts';
import { VerdictqError } from '../../../model/errors.ts';
import { check } from '../../../model/options.ts';
import { PermanentFailure, Suppressed, TransientFailure, Undeliverable } from '../../../model/verdict.ts';
import { call } from '../../http/call.ts';
import { type Answered, retryAfterOf } from '../../http/exchange.ts';
import type { NetworkOptions } from '../../http/network.ts';
import { type HttpRequest, Sender } from '../../http/sender.ts';
import type { Target } from '../../http/target.ts';
import type { ChannelRun } from '../channel.ts';
import type { Recipient } from '../recipient.ts';
import { perClient } from './per-client.ts';

/** One value for everyone, or a function that gives each recipient's. With none, that delivery is parked. */
export type PerRecipient = string | ((recipient: Recipient) => string | undefined | Promise<string | undefined>);

export type Failing = keyof typeof FAILURES;

const TIMEOUT = 30_000;
export const MAX_RETRY_AFTER = 3_600_000;
const FAILURES = {
  transient: TransientFailure,
  permanent: PermanentFailure,
  undeliverable: Undeliverable,
  suppressed: Suppressed,
};

export function noAddress(what: string): Undeliverable {
  return new Undeliverable(`The recipient has no ${what}. Give it one, then release`, { code: 'no_address' });
}

/** Checks a fixed value now, and a function's answer when it is given. */
export function perRecipient<Schema extends z.ZodType>(schema: Schema, given: PerRecipient, what: string) {
  if (typeof given !== 'function') {
    const fixed = check(schema, given, what);
    return async () => fixed;
  }
  return async (recipient: Recipient) => {
    const value = await given(recipient);
    if (!value) throw noAddress(what);
    try {
      return check(schema, value, `The recipient's ${what}`);
    } catch (error) {
      throw error instanceof VerdictqError ? new Undeliverable(error.message, { code: 'invalid_address' }) : error;
    }
  };
}

export const perRecipientOption = z.custom<PerRecipient>((value) => value !== undefined, 'is missing');

export function poster(network: NetworkOptions<number>) {
  const senderOf = perClient(() => new Sender(network));
  return (run: ChannelRun, target: Target, content: Pick<HttpRequest, 'headers' | 'body'>, secrets: string[]) => {
    const { origin, path, authorization } = target;
    const headers = { 'user-agent': 'verdictq', ...(authorization && { authorization }), ...content.headers };
    const request = { origin, path, method: 'POST', headers, body: content.body, timeout: TIMEOUT };
    return call(senderOf(run.client), run, request, [...secrets, authorization ?? '']);
  };
}

/** For an answer whose own code says nothing known. A redirect or a refusal of the account is the configuration's fault. */
export function verdictByStatus(status: number): Failing {
  if (status === 408 || status === 429 || status >= 500) return 'transient';
  return status < 400 || [401, 403, 404, 405, 410].includes(status) ? 'undeliverable' : 'permanent';
}

/** With `shared`, every recipient goes through one account, so a `Retry-After` holds the whole lane. */
export function refusal(
  { client }: ChannelRun,
  answer: Answered,
  { verdict, message, code, shared }: { verdict: Failing; message: string; code: string; shared: boolean },
): Error {
  const retryAfter = retryAfterOf(answer, servicesOf(client).now(), MAX_RETRY_AFTER);
  return new FAILURES[verdict](message, { code, retryAfter, holdLane: shared && retryAfter !== undefined });
}
