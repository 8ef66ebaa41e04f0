import { domainToASCII } from 'node:url';
import addressparser from 'nodemailer/lib/addressparser';
import MailComposer from 'nodemailer/lib/mail-composer';
import { encodeWord } from 'nodemailer/lib/mime-funcs';
import { parseConnectionUrl } from 'nodemailer/lib/shared';
import { z } from 'zod';
import { check, options } from '../../../model/options.ts';
import { networkOptions } from '../../http/network.ts';
import type { Channel } from '../channel.ts';
import { emailAddress } from '../recipient.ts';
import { perClient } from './per-client.ts';
import { noAddress } from './posting.ts';
import { SmtpPool } from './smtp.ts';
import { smtpFailure } from './smtp-verdicts.ts';

export interface EmailOptions {
  /** `smtp://user:password@host:587`, which uses STARTTLS if it is offered, or `smtps://`. */
  url: string;
  /** As in `'Shop <shop@example.com>'`. */
  from: string;
  replyTo?: string;
  /** Refuses to go on over `smtp://` without STARTTLS. Default `false`. */
  requireTLS?: boolean;
  /** The certificate authorities to trust, as PEM, in place of Node's own. */
  ca?: string | string[];
}

const URL_RULE = `must be an smtp:// or smtps:// URL. Percent-encode any @, /, ? or # in its user and password`;
const MAILBOX_RULE = `must be one address, as in 'Shop <shop@example.com>'`;

const mailbox = z.string({ error: MAILBOX_RULE }).transform((text, context) => {
  const [only, ...others] = addressparser(text, { flatten: true });
  if (only && others.length === 0 && emailAddress.safeParse(only.address).success) return only;
  context.addIssue({ code: 'custom', message: MAILBOX_RULE });
  return z.NEVER;
});

const emailOptions = options({
  url: z
    .string({ error: URL_RULE })
    .trim()
    .refine((text) => /^smtps?:\/\/[^\s/?#]+\/?(\?[^@#]*)?$/.test(text) && URL.canParse(text), URL_RULE),
  from: mailbox,
  replyTo: mailbox.optional(),
  requireTLS: z.boolean().optional(),
  ca: networkOptions.shape.ca,
});

/**
 * Sends over SMTP, to one recipient at a time. A retry of the same items has the same `Message-ID`.
 *
 * @example email({ url: 'smtp://user:password@mail.example.com:587', from: 'Shop <shop@example.com>' })
 */
export function email(given: EmailOptions): Channel {
  const { url, from, replyTo, requireTLS, ca } = check(emailOptions, given, 'email');
  const { auth, tls, ...server } = parseConnectionUrl(url);
  const settings = { ...server, ...(requireTLS !== undefined && { requireTLS }), tls: { ...tls, ...(ca && { ca }) } };
  const poolOf = perClient(() => new SmtpPool(settings, auth));
  const domain = domainToASCII(from.address.split('@').at(-1) ?? '') || 'verdictq.invalid';
  return {
    async send({ id, recipient, title, body, html, unsubscribeUrl }, { client, signal, note }) {
      if (!recipient.email) throw noAddress('email');
      note({ sent: 'no' });
      const messageId = `<${id}@${domain}>`;
      const mail = new MailComposer({
        from,
        replyTo,
        to: { name: '', address: recipient.email },
        messageId,
        // Left as they are, a mail program would decode what looks encoded, and one long word could not be folded.
        subject: /=\?|\S{70}/.test(title) ? encodeWord(title, 'B', 52) : title,
        text: body,
        html,
        headers: unsubscribeUrl
          ? {
              'List-Unsubscribe': { prepared: true, value: `<${unsubscribeUrl}>` },
              'List-Unsubscribe-Post': 'List-Unsubscribe=One-Click',
            }
          : undefined,
        disableFileAccess: true,
        disableUrlAccess: true,
      }).compile();

      const onWrite = () => note({ sent: 'maybe' });
      const response = await poolOf(client)
        .send(mail.getEnvelope(), await mail.build(), { signal, onWrite })
        .catch((error) => Promise.reject(smtpFailure(error, auth)));
      note({ sent: 'yes', detail: { response } });
      return { messageId };
    },
  };
}
