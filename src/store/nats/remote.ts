import { nuid, TimeoutError } from '@nats-io/transport-node';
import { type ErrorCode, isRetryable, VerdictqError } from '../../model/errors.ts';
import { isUnheard } from './faults.ts';
import type { Link } from './link.ts';
import { Joiner, readPart, split } from './parts.ts';

/** A holder that answers nothing for this long is taken for frozen. */
export const SILENCE = 2000;

/**
 * A call and its reply each cross in parts, one request for each, so neither side can be flooded.
 * - `send` carries a part of the call, and `pull` asks for a part of the reply, as `id index`.
 * - Either is answered with a part of the reply, with `UNKNOWN_CALL`, or with `GO_ON`: send the next
 *   part, or ask again.
 */
export const GO_ON = '';
export const UNKNOWN_CALL = '?';

export type Reply<Result> =
  /** `working` is whether the holder is one of the queue's workers. */
  | { outcome: 'answered'; result: Result; seq: number; working: boolean }
  | { outcome: 'failed'; code: ErrorCode; message: string; retryable: boolean }
  | { outcome: 'deposed' };

/** `absent`: nobody listens, and the call was not applied. `silent` and `forgotten`: it may have been. */
export type Delivery<Result> = Reply<Result> | { outcome: 'absent' | 'silent' | 'forgotten' };

/** Sends a call to the holder at `address`, and waits for as long as that shows signs of life. */
export async function send<Result>(link: Link, address: string, call: string): Promise<Delivery<Result>> {
  const id = nuid.next();
  const unsent = split(call, id);
  const reply = new Joiner();
  for (let received = 0, first = true; ; first = false) {
    const part = unsent.shift();
    const answer = await request(link, `${address}.${part ? 'send' : 'pull'}`, part ?? `${id} ${received}`);
    if (answer === 'absent') return { outcome: first ? 'absent' : 'silent' };
    if (answer === 'silent') return { outcome: 'silent' };
    if (answer.length === GO_ON.length) continue;
    if (answer.length === UNKNOWN_CALL.length) return { outcome: 'forgotten' };
    received += 1;
    const text = reply.take(readPart(answer));
    if (text !== undefined) return JSON.parse(text);
  }
}

/** Whether anyone answers on a subject. */
export async function answers(link: Link, subject: string, payload = ''): Promise<boolean> {
  return typeof (await request(link, subject, payload)) !== 'string';
}

function request(link: Link, subject: string, payload: Uint8Array | string) {
  return link.ask(({ connection }) =>
    connection.request(subject, payload, { timeout: SILENCE }).then(
      ({ data }) => data,
      (error) => {
        if (isUnheard(error)) return 'absent' as const;
        if (error instanceof TimeoutError) return 'silent' as const;
        throw error;
      },
    ),
  );
}

export function failure(error: unknown): Reply<never> {
  const message = error instanceof Error ? error.message : String(error);
  if (!(error instanceof VerdictqError))
    return { outcome: 'failed', code: 'STORE_UNAVAILABLE', message, retryable: false };
  if (error.code !== 'CLOSED') return { outcome: 'failed', code: error.code, message, retryable: isRetryable(error) };
  // It is the holder's client that closed, and not the caller's.
  const closed = `Cannot use the NATS store: the queue's holder stopped before it answered. Try again.`;
  return { outcome: 'failed', code: 'STORE_UNAVAILABLE', message: closed, retryable: true };
}
