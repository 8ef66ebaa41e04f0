import { PermanentFailure, TransientFailure, Undeliverable } from '../../../model/verdict.ts';
import { concealed } from '../../http/concealed.ts';
import type { Login } from './smtp.ts';

interface SmtpError extends Error {
  code?: string;
  originalCode?: string;
  command?: string;
  response?: string;
  responseCode?: number;
}

type Fault = 'quota' | 'configuration' | 'message';

const TOO_LARGE = 552;
const NOT_AUTHENTICATED = 530;
/** A daily quota comes back over hours, and the first steps of the backoff would use up half the attempts before then. */
const QUOTA_WAIT = '1h';

/** RFC 3463's subject and detail, which follow the reply's own code. */
const ENHANCED = /^\d{3}[ -]#?[245]\.(\d{1,3}\.\d{1,3})\b/;

/** Servers share one code among several causes, and some give none, so the words count too. The first that fits decides. */
const FAULTS: [Fault, { enhanced?: RegExp; words?: RegExp }][] = [
  // The recipient's address or mailbox, a full one included, or the message's size.
  ['message', { enhanced: /^(1\.([1-46]|10)|2\.[1-4]|3\.4)$/ }],
  [
    'quota',
    { enhanced: /^4\.5$/, words: /\b(daily|hourly|sending)\b.{0,40}\b(quota|limit|rate)\b|SubmissionQuotaExceeded/i },
  ],
  // The sender's address, a relay that is not open to us, or an identity that the provider has not verified.
  ['configuration', { enhanced: /^1\.[78]$/, words: /\bsender\b|\brelay(ing)?\b|\bnot verified\b|\bSendAsDenied\b/i }],
  // An account that may not send.
  ['configuration', { words: /\bnot authorized to perform\b|\bsending (denied|paused|suspended)\b/i }],
  // Login, encryption, SPF, DKIM, DMARC and reverse DNS.
  ['configuration', { enhanced: /^7\.([489]|1[0-4]|2[0-7]|57)$/ }],
];

/** The verdict on what nodemailer reports. It has `sent` only for an answer to the message; the run's notes say the rest. */
export function smtpFailure(error: SmtpError, login: Login): Error {
  const { code = 'ECONNECTION', originalCode, command, responseCode: status = 0 } = error;
  const encoded = login ? [login.pass, `\0${login.user}\0${login.pass}`].map((text) => Buffer.from(text)) : [];
  const message = concealed(`SMTP: ${error.message}`, [
    login?.pass ?? '',
    ...encoded.map((text) => text.toString('base64')),
  ]);
  const answered = code === 'EMESSAGE' && command === 'DATA';
  const mark = {
    code: status ? `smtp_${status}` : (originalCode ?? code),
    sent: answered ? ('yes' as const) : undefined,
  };

  // With no status, these two are refusals on this side: a login that cannot be made, a message over the server's size.
  const lasting = status >= 500 || (status === 0 && (code === 'EAUTH' || code === 'EMESSAGE'));
  const fault = faultOf(error);
  // A server that will not even greet is more often busy than set against us.
  if (!lasting || command === 'CONN') return new TransientFailure(message, { ...mark, holdLane: fault === 'quota' });
  if (fault === 'quota') return new TransientFailure(message, { ...mark, retryAfter: QUOTA_WAIT, holdLane: true });
  return new (fault === 'message' ? PermanentFailure : Undeliverable)(message, mark);
}

function faultOf({ code, command, response = '', responseCode: status }: SmtpError): Fault {
  const enhanced = ENHANCED.exec(response)?.[1] ?? '';
  // An address may have any of the words in it.
  const words = response.slice(0, 1000).replace(/\S*@\S*/g, '');
  // Postfix gives a sender that it refuses the codes of an unknown recipient.
  if (/\bsender address rejected\b/i.test(words)) return 'configuration';
  const named = FAULTS.find(([, by]) => by.enhanced?.test(enhanced) || by.words?.test(words))?.[0];
  if (named === 'quota') return named;
  const aboutThisMessage = code === 'EMESSAGE' || status === TOO_LARGE || command === 'RCPT TO' || command === 'DATA';
  if (!aboutThisMessage || status === NOT_AUTHENTICATED) return 'configuration';
  // Before the server has seen any content, a refusal by policy is of us, unless it names the recipient.
  const ofUs = command === 'RCPT TO' && /^7\.[01]$/.test(enhanced) && !/\brecipient\b/i.test(words);
  return named ?? (ofUs ? 'configuration' : 'message');
}
