import { z } from 'zod';
import { options, whole } from '../../model/options.ts';

export interface NatsOptions {
  /** More servers of the cluster, as `host:port`. The URL can name several too: `nats://a:4222,b:4222`. */
  servers?: string[];
  /**
   * How many servers keep each stream that this client creates, from 1 to 5. Default: as many as keep
   * the namespace's first stream, or 1 in a new namespace. Streams that exist are left as they are.
   */
  replicas?: number;
  /** In the URL: `nats://token@host`. */
  token?: string;
  /** In the URL: `nats://user:password@host`. */
  user?: string;
  password?: string;
  /** The path of a `.creds` file, with a user's JWT and seed. */
  credentialsFile?: string;
  /** Insists on TLS, as a `tls://` URL does. */
  tls?: boolean | NatsTlsOptions;
}

/** Each is PEM text, or the path of a file that holds it. */
export interface NatsTlsOptions {
  /** The authority that signed the server's certificate. Default: those that Node.js trusts. */
  ca?: string;
  caFile?: string;
  /** The client's own certificate and key, for a server that verifies clients. */
  cert?: string;
  certFile?: string;
  key?: string;
  keyFile?: string;
}

const text = z.string({ error: 'must be text' }).min(1, 'must not be empty').optional();
const replicas = whole(1, 5);
const tlsFiles = { caFile: text, certFile: text, keyFile: text };

export const natsOptions = options({
  servers: z.array(z.string(), { error: 'must be a list of host:port' }).optional(),
  replicas: replicas.optional(),
  token: text,
  user: text,
  password: text,
  credentialsFile: text,
  tls: z
    .preprocess(
      (tls) => (typeof tls === 'boolean' ? (tls ? {} : undefined) : tls),
      options({ ca: text, cert: text, key: text, ...tlsFiles }).optional(),
    )
    .optional(),
});

/** What a URL's query may hold, so that the command line needs nothing but a URL. */
export const urlOptions = options({
  replicas: z.preprocess(Number, replicas).optional(),
  credentialsFile: text,
  ...tlsFiles,
});
