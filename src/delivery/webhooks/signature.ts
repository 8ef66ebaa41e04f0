import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { check, options } from '../../model/options.ts';
import { encodedSecret, signedHeaders, signingKey, signingSecret } from '../http/signing.ts';
import { httpHeaders } from '../http/target.ts';
import type { StatusVerdicts } from './verdicts.ts';

/**
 * A header that holds one HMAC, whose key is the secret's text.
 *
 * @example signature: { header: 'x-shopify-hmac-sha256', encoding: 'base64' }
 */
export interface HmacSignature {
  header: string;
  /** Default `'sha256'`. */
  algorithm?: 'sha1' | 'sha256' | 'sha512';
  /** Default `'hex'`. */
  encoding?: 'hex' | 'base64';
  /** Goes before the HMAC, as in `'sha256='`. */
  prefix?: string;
  /** What is signed. It has `{body}` once, and may have `{id}` and `{timestamp}`. Default `'{body}'`. */
  content?: string;
  /** Carries the attempt's time, in seconds. */
  timestampHeader?: string;
}

export type Signature = 'standard' | 'svix' | 'stripe' | 'github' | HmacSignature;

/** One request to sign. `now` is milliseconds. */
export interface Message {
  id: string;
  type: string;
  now: number;
  body: Uint8Array;
}

export interface Scheme {
  /** The rule for a secret that is `whsec_` and the key in base64. Without one, a secret's text is the key. */
  encodedSecrets?: z.ZodType<string>;
  /** Under the outbox's and the endpoint's. */
  verdicts?: StatusVerdicts;
  /** The header that holds the signature. */
  header: string;
  /** `keys` has the newest first, and is not empty. */
  sign(keys: readonly Uint8Array[], message: Message): Record<string, string>;
}

/** Their receivers answer a bad signature with 400, and a corrected secret mends that. */
const RETRY_400: StatusVerdicts = { 400: 'transient' };

const seconds = (now: number) => String(Math.floor(now / 1000));

const GITHUB = hmacScheme({ header: 'x-hub-signature-256', prefix: 'sha256=' });

const NAMED: Record<Extract<Signature, string>, Scheme> = {
  standard: {
    encodedSecrets: signingSecret,
    header: 'webhook-signature',
    sign: (keys, { id, now, body }) => signedHeaders(keys, id, now, body),
  },
  svix: {
    encodedSecrets: encodedSecret(75),
    verdicts: RETRY_400,
    header: 'svix-signature',
    sign(keys, { id, now, body }) {
      const signature = signedHeaders(keys, id, now, body)['webhook-signature'];
      return { 'webhook-id': id, 'svix-id': id, 'svix-timestamp': seconds(now), 'svix-signature': signature };
    },
  },
  stripe: {
    verdicts: RETRY_400,
    header: 'stripe-signature',
    sign(keys, { id, now, body }) {
      const time = seconds(now);
      const each = keys.map((key) => `v1=${createHmac('sha256', key).update(`${time}.`).update(body).digest('hex')}`);
      return { 'webhook-id': id, 'stripe-signature': [`t=${time}`, ...each].join(',') };
    },
  },
  github: {
    ...GITHUB,
    sign: (keys, message) => ({
      ...GITHUB.sign(keys, message),
      'x-github-delivery': message.id,
      'x-github-event': encodeURI(message.type.toWellFormed()),
    }),
  },
};

/** Such a header has room for one signature, so the newest secret signs alone. */
function hmacScheme(described: HmacSignature): Scheme {
  const {
    header,
    algorithm = 'sha256',
    encoding = 'hex',
    prefix = '',
    content = '{body}',
    timestampHeader,
  } = described;
  return {
    header,
    sign([key = ''], { id, now, body }) {
      const filled = content.replaceAll('{timestamp}', seconds(now)).replaceAll('{id}', id);
      const [before = '', after = ''] = filled.split('{body}');
      return {
        'webhook-id': id,
        ...(timestampHeader && { [timestampHeader]: seconds(now) }),
        [header]: prefix + createHmac(algorithm, key).update(before).update(body).update(after).digest(encoding),
      };
    },
  };
}

export function schemeOf(signature: Signature = 'standard'): Scheme {
  return typeof signature === 'string' ? NAMED[signature] : hmacScheme(signature);
}

export function keyOf({ encodedSecrets }: Scheme, secret: string): Uint8Array {
  return encodedSecrets ? signingKey(secret) : Buffer.from(secret);
}

/** The scheme's headers for a request, without the signature. */
export function shownHeaders(scheme: Scheme, message: Omit<Message, 'body'>): Record<string, string> {
  return { ...scheme.sign([Buffer.of(0)], { ...message, body: Buffer.of() }), [scheme.header]: '[hidden]' };
}

const TEXT_RULE = 'must be text of 1 to 1,024 characters, on one line';

/** What any scheme asks of a secret. */
export const anySecret = z
  .string({ error: TEXT_RULE })
  .refine((text) => text.length <= 1024 && text.isWellFormed() && /^\P{Cc}+$/u.test(text), TEXT_RULE);

export function suits({ encodedSecrets }: Scheme, secret: string): boolean {
  return !encodedSecrets || encodedSecrets.safeParse(secret).success;
}

export function checkSecret({ encodedSecrets }: Scheme, secret: string, subject: string): void {
  if (encodedSecrets) check(encodedSecrets, secret, subject);
}

const HEADER_RULE = `must be the name of a header that the sender does not set itself, as in 'x-signature'`;
const headerName = z
  .string({ error: HEADER_RULE })
  .toLowerCase()
  .refine(
    (name) => httpHeaders.safeParse({ [name]: '' }).success && !['content-type', 'user-agent'].includes(name),
    HEADER_RULE,
  );

const hmacSignature = options({
  header: headerName,
  algorithm: z.enum(['sha1', 'sha256', 'sha512']).optional(),
  encoding: z.enum(['hex', 'base64']).optional(),
  prefix: z
    .string()
    .regex(/^[ -~]{0,64}$/, 'must be up to 64 characters of ASCII')
    .optional(),
  content: z
    .string()
    .regex(/^[\n -~]{0,128}$/, 'must be up to 128 characters of ASCII')
    .refine(
      (text) => text.split('{body}').length === 2 && !/\{(?!(body|id|timestamp)\})\w+\}/.test(text),
      'must have {body} once, and may have {id} and {timestamp}',
    )
    .optional(),
  timestampHeader: headerName.optional(),
})
  .refine(({ header, timestampHeader }) => header !== timestampHeader, 'needs different names for its two headers')
  .refine(
    ({ content, timestampHeader }) => timestampHeader || !content?.includes('{timestamp}'),
    'signs {timestamp}, so it needs a timestampHeader',
  );

const schemeName = z.enum(['standard', 'svix', 'stripe', 'github'], {
  error: `must be 'standard', 'svix', 'stripe', 'github', or an HMAC header such as { header: 'x-signature' }`,
});

/** Not a union, which would hide what is wrong within a description. */
export const signatureOption = z.unknown().transform((value, context): Signature => {
  const result = (typeof value === 'object' ? hmacSignature : schemeName).safeParse(value);
  for (const { message, path } of result.error?.issues ?? []) context.addIssue({ code: 'custom', message, path });
  return result.success ? result.data : z.NEVER;
});
