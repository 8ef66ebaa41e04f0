import { Readable } from 'node:stream';
import { domainToASCII } from 'node:url';
import addressparser from 'nodemailer/lib/addressparser';
import MailComposer from 'nodemailer/lib/mail-composer';
import { detectMimeType, encodeWord } from 'nodemailer/lib/mime-funcs';
import { parseConnectionUrl } from 'nodemailer/lib/shared';
import { z } from 'zod';
import { check, options } from '../../../model/options.ts';
import { networkOptions } from '../../http/network.ts';
import type { AttachedFile } from '../attachment.ts';
import type { Channel } from '../channel.ts';
import { emailAddress } from '../recipient.ts';
import { perClient } from './per-client.ts';
import { noAddress, type PerRecipient, perRecipientOption, perSender } from './per-recipient.ts';
import { SmtpPools } from './smtp.ts';
import { smtpFailure } from './smtp-verdicts.ts';

/** For a server or sender of each tenant's own, give a function, as in `from: ({ tenant }) => senders.get(tenant)`. */
export interface EmailOptions {
  /** `smtp://user:password@host:587`, which uses STARTTLS if it is offered, or `smtps://`. */
  url: PerRecipient;
  /** As in `'Shop <shop@example.com>'`. */
  from: PerRecipient;
  replyTo?: PerRecipient;
  /** Refuses to go on over `smtp://` without STARTTLS. Default `false`. */
  requireTLS?: boolean;
  /** The certificate authorities to trust, as PEM, in place of Node's own. */
  ca?: string | string[];
}

/** A multiple of the 57 bytes that make one line of base64. */
const PIECE = 57 * 1024;
const URL_RULE = `must be an smtp:// or smtps:// URL. Percent-encode any @, /, ? or # in its user and password`;
const MAILBOX_RULE = `must be one address, as in 'Shop <shop@example.com>'`;

const mailbox = z.string({ error: MAILBOX_RULE }).transform((text, context) => {
  const [only, ...others] = addressparser(text, { flatten: true });
  if (only && others.length === 0 && emailAddress.safeParse(only.address).success) return only;
  context.addIssue({ code: 'custom', message: MAILBOX_RULE });
  return z.NEVER;
});

const senderOptions = options({
  url: z
    .string({ error: URL_RULE })
    .trim()
    .refine((text) => /^smtps?:\/\/[^\s/?#]+\/?(\?[^@#]*)?$/.test(text) && URL.canParse(text), URL_RULE),
  from: mailbox,
  replyTo: mailbox.optional(),
});

const emailOptions = options({
  url: perRecipientOption,
  from: perRecipientOption,
  replyTo: perRecipientOption.optional(),
  requireTLS: z.boolean().optional(),
  ca: networkOptions.shape.ca,
});

/**
 * Sends over SMTP, to one recipient at a time. A retry of the same items has the same `Message-ID`.
 *
 * @example email({ url: 'smtp://user:password@mail.example.com:587', from: 'Shop <shop@example.com>' })
 */
export function email(given: EmailOptions): Channel {
  const { requireTLS, ca, ...sender } = check(emailOptions, given, 'email');
  const senderOf = perSender(senderOptions, sender, 'email');
  const poolsOf = perClient(
    () => new SmtpPools(),
    (pools) => pools.close(),
  );
  return {
    addresses: ['email'],
    async send({ id, recipient, title, body, html, unsubscribeUrl, attachments = [] }, { client, signal, note }) {
      if (!recipient.email) throw noAddress('email');
      note({ sent: 'no' });
      const { url, from, replyTo } = await senderOf(recipient);
      const { auth, tls, ...server } = parseConnectionUrl(url);
      const settings = {
        ...server,
        ...(requireTLS !== undefined && { requireTLS }),
        tls: { ...tls, ...(ca && { ca }) },
      };
      const messageId = `<${id}@${domainToASCII(from.address.split('@').at(-1) ?? '') || 'verdictq.invalid'}>`;
      const mail = new MailComposer({
        from,
        replyTo,
        to: { name: '', address: recipient.email },
        messageId,
        // Left as they are, a mail program would decode what looks encoded, and one long word could not be folded.
        subject: /=\?|\S{70}/.test(title) ? encodeWord(title, 'B', 52) : title,
        text: body,
        html,
        attachments: attachments.map(({ content, ...named }) => ({
          ...named,
          // MIME allows no base64 for an enclosed message.
          ...(/^message\//i.test(named.contentType ?? detectMimeType(named.filename)) && {
            contentType: 'application/octet-stream',
          }),
          content: inPieces(content),
          contentTransferEncoding: 'base64',
          contentDisposition: 'attachment',
        })),
        headers: unsubscribeUrl
          ? {
              'List-Unsubscribe': { prepared: true, value: `<${unsubscribeUrl}>` },
              'List-Unsubscribe-Post': 'List-Unsubscribe=One-Click',
            }
          : undefined,
        disableFileAccess: true,
        disableUrlAccess: true,
      }).compile();

      const built = attachments.length === 0 ? await mail.build() : undefined;
      const outgoing = {
        envelope: { ...mail.getEnvelope(), size: built?.length ?? leastSize(attachments) },
        content: () => (built ? [built] : mail.createReadStream()),
      };
      const onWrite = () => note({ sent: 'maybe' });
      const response = await poolsOf(client)
        .send({ url, settings, login: auth }, outgoing, { signal, onWrite })
        .catch((error) => Promise.reject(smtpFailure(error, auth)));
      note({ sent: 'yes', detail: { response } });
      return { messageId };
    },
  };
}

/** Encoded whole, a file would be copied for every mail that is being sent. */
function inPieces(content: Buffer): Readable {
  const count = Math.ceil(content.length / PIECE);
  const pieces = Array.from({ length: count }, (_, at) => content.subarray(at * PIECE, (at + 1) * PIECE));
  return Readable.from(pieces, { objectMode: false });
}

/** As lines of base64. RFC 1870 asks only for an estimate, and a server judges the real size at the end. */
function leastSize(files: AttachedFile[]): number {
  return Math.ceil((files.reduce((sum, { content }) => sum + content.length, 0) * 78) / 57);
}
