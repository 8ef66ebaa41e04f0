import { readFile } from 'node:fs/promises';
import { credsAuthenticator, type NodeConnectionOptions } from '@nats-io/transport-node';
import { invalid } from '../../model/errors.ts';
import { check } from '../../model/options.ts';
import { natsOptions, urlOptions } from './options.ts';

export interface Settings {
  /** Each as `host:port`, with no secret, so that an error may name it. */
  servers: string[];
  access: Pick<NodeConnectionOptions, 'token' | 'user' | 'pass' | 'authenticator' | 'tls'>;
  replicas: number | undefined;
}

/** Options win over what the URL says. */
export async function readSettings(url: string, given: unknown): Promise<Settings> {
  const [hosts = '', query] = url.split('?');
  // A comma before an @ with no scheme between them is part of a password.
  const addresses = hosts.split(/,(?![^/]*@)/).map(readAddress);
  const { replicas, credentialsFile, ...tlsFiles } = check(
    urlOptions,
    Object.fromEntries(new URLSearchParams(query)),
    `The store's URL`,
  );
  const chosen = check(natsOptions, given, 'connect: nats');
  addresses.push(...(chosen.servers ?? []).map(readAddress));
  const { name, password } = addresses.find((address) => address.name !== '') ?? {};
  const secure = chosen.tls || addresses.some(({ tls }) => tls) || Object.keys(tlsFiles).length > 0;
  const credentials = chosen.credentialsFile ?? credentialsFile;

  const user = chosen.user ?? (password || chosen.password ? name : undefined);
  const token = chosen.token ?? (user === undefined ? name : undefined);
  if (token !== undefined && user !== undefined) throw invalid('connect: nats: give a token or a user, not both.');
  return {
    servers: addresses.map(({ host }) => host),
    replicas: chosen.replicas ?? replicas,
    access: {
      token,
      user,
      pass: chosen.password ?? (password || undefined),
      ...(credentials !== undefined && { authenticator: await readCredentials(credentials) }),
      ...(secure && { tls: { ...tlsFiles, ...chosen.tls } }),
    },
  };
}

function readAddress(address: string) {
  try {
    const url = new URL(/^(nats|tls):/i.test(address) ? address : `nats://${address}`);
    if (url.hostname !== '' && url.pathname.length <= 1 && url.hash === '') {
      return {
        host: `${url.hostname}:${url.port || 4222}`,
        tls: url.protocol === 'tls:',
        name: decodeURIComponent(url.username),
        password: decodeURIComponent(url.password),
      };
    }
  } catch {
    // The parser's own error repeats the address, password and all.
  }
  throw invalid(
    'A NATS address must look like nats://user:password@host:4222, with no path. Percent-encode any of / ? # % in a password.',
  );
}

async function readCredentials(path: string) {
  try {
    const authenticator = credsAuthenticator(await readFile(path));
    // The file is parsed only when it is used.
    authenticator('nonce');
    return authenticator;
  } catch {
    // The path is not shown, in case the file's text was given in its place.
    throw invalid(`connect: nats: credentialsFile must be the path of a readable .creds file, with a JWT and a seed.`);
  }
}
