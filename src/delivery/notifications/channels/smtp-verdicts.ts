import { PermanentFailure, TransientFailure, Undeliverable } from '../../../model/verdict.ts';
import { concealed } from '../../http/exchange.ts';
import type { Login } from './smtp.ts';

interface SmtpError extends Error {
  code?: string;
  originalCode?: string;
  command?: string;
  responseCode?: number;
}

const TOO_LARGE = 552;
const NOT_AUTHENTICATED = 530;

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

  // With no status, these two are nodemailer's own refusals: a login with no password, a message over the server's size.
  const lasting = status >= 500 || (status === 0 && (code === 'EAUTH' || code === 'EMESSAGE'));
  // A server that will not even greet is more often busy than set against us.
  if (!lasting || command === 'CONN') return new TransientFailure(message, mark);
  const aboutThisMessage = code === 'EMESSAGE' || status === TOO_LARGE || command === 'RCPT TO' || command === 'DATA';
  return new (aboutThisMessage && status !== NOT_AUTHENTICATED ? PermanentFailure : Undeliverable)(message, mark);
}
