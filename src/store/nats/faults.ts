import { JetStreamApiCodes, JetStreamApiError } from '@nats-io/jetstream';
import {
  AuthorizationError,
  NoRespondersError,
  PermissionViolationError,
  TimeoutError,
  UserAuthenticationExpiredError,
} from '@nats-io/transport-node';
import { VerdictqError } from '../../model/errors.ts';
import { persist } from '../persist.ts';

/** The server's error codes that the client library has no names for. */
const NO_PEERS = 10005;
const NO_LEADER = 10008;
const OUT_OF_RESOURCES = 10023;
const TOO_MANY_STREAMS = 10027;
const OUT_OF_STORAGE = 10047;
const ACCOUNT_FULL = 10002;
const NOT_CLUSTERED = 10074;
const JETSTREAM_OFF = 10076;
const STORE_FAILED = 10077;
const STREAM_OFFLINE = 10118;

const STREAM_START = 3000;

const ENABLE = 'JetStream is not enabled. Start nats-server with -js, and enable JetStream for the account';

export function unavailable(reason: string, retryable = true, cause?: unknown): VerdictqError {
  return new VerdictqError('STORE_UNAVAILABLE', `Cannot use the NATS store: ${reason}.`, { cause, retryable });
}

/** `opening` is whether the server has yet to answer this client's first question. */
export function explain(error: unknown, servers: readonly string[], opening: boolean): VerdictqError {
  if (error instanceof VerdictqError) return error;
  const [reason, retryable] = reasonFor(error, opening);
  return new VerdictqError('STORE_UNAVAILABLE', `Cannot use the NATS store at ${servers.join(', ')}: ${reason}.`, {
    cause: error,
    retryable,
  });
}

function reasonFor(error: unknown, opening: boolean): [reason: string, retryable: boolean] {
  if (error instanceof JetStreamApiError) return refusal(error);
  if (along(error, AuthorizationError) || along(error, UserAuthenticationExpiredError)) {
    return [
      'the server refused the credentials. Check the token, the user and password, or the credentials file',
      false,
    ];
  }
  if (along(error, PermissionViolationError)) {
    return ['the user lacks a permission. Allow it verdictq.>, $JS.API.> and _INBOX.>', false];
  }
  if (isUnheard(error)) {
    return opening ? [ENABLE, false] : ['no stream answered. It may be electing a leader, or have been deleted', true];
  }
  if (along(error, TimeoutError)) return ['no answer came in time. Check the server and the network', true];
  const message = error instanceof Error ? error.message : String(error);
  if (/tls|ssl|certificate|doesn't exist/i.test(message)) {
    return [`${message}. Check the tls option and the server's certificate`, false];
  }
  return [`${message}. Check the address, and that the server is running`, true];
}

function refusal({ code, message }: JetStreamApiError): [reason: string, retryable: boolean] {
  switch (code) {
    case JETSTREAM_OFF:
    case JetStreamApiCodes.JetStreamNotEnabledForAccount:
      return [ENABLE, false];
    case STORE_FAILED:
    case ACCOUNT_FULL:
    case OUT_OF_RESOURCES:
    case OUT_OF_STORAGE:
      if (message.includes('closed')) return [message, true];
      return [
        `the stream or the server's storage is full (${message}). Raise the stream's max_bytes and max_msgs, or JetStream's max_file_store`,
        false,
      ];
    case TOO_MANY_STREAMS:
      return [`${message}. Each queue needs one, so raise the account's max_streams`, false];
    case NOT_CLUSTERED:
    case NO_PEERS:
      return [`${message}. Set replicas to no more than the number of servers that are up`, false];
    case NO_LEADER:
    case STREAM_OFFLINE:
      return [`${message}. The cluster may be electing a leader, for which most of its servers must be up`, true];
    case JetStreamApiCodes.StreamNotFound:
      return ['a stream has been deleted', true];
    default:
      return [message, false];
  }
}

/** Whether nobody was listening, so that the request had no effect. */
export function isUnheard(error: unknown): boolean {
  return along(error, NoRespondersError);
}

/** For the first write to a stream. The server lists one that another client is creating before it listens. */
export function onceListening<Result>(write: () => Promise<Result>): Promise<Result> {
  const deadline = performance.now() + STREAM_START;
  return persist(write, (error) => isUnheard(error) && performance.now() < deadline);
}

/** For `catch`: a publish that expected another sequence gives `undefined`. */
export function unlessOvertaken(error: unknown): undefined {
  const code = error instanceof JetStreamApiError ? error.code : 0;
  if (code === JetStreamApiCodes.StreamWrongLastSequence) return undefined;
  if (code === JetStreamApiCodes.StreamWrongLastSequenceUnknown) return undefined;
  throw error;
}

/** For `catch`: a stream that does not exist gives `undefined`. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound) return undefined;
  throw error;
}

function along(error: unknown, kind: new (...parameters: never[]) => Error): boolean {
  return error instanceof kind || (error instanceof Error && along(error.cause, kind));
}

/**
 * Whether a stream may be asked for a message. nats-server 2.9.10 lists a stream before its storage is set up, and
 * crashes if it is asked then. One that has stored a message is past that.
 */
export function hasMessages(state: { last_seq: number } | undefined): boolean {
  return state !== undefined && state.last_seq > 0;
}
