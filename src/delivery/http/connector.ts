import { lookup as systemLookup } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import { buildConnector } from 'undici';
import { addressGuard } from './addresses.ts';
import type { NetworkOptions } from './network.ts';

class AddressBlocked extends Error {
  readonly code = 'address_blocked';

  constructor(address: string) {
    super(`${address} is not a public address. If it is meant to be reached, add it to allow`);
  }
}

/** Opens sockets only to addresses that pass the guard. `closing` destroys them all, even those still connecting. */
export function guardedConnector(
  { allow = [], lookup = everyAddress, connectTimeout = 10_000, ca }: NetworkOptions<number>,
  closing: AbortSignal,
): buildConnector.connector {
  const permits = addressGuard(allow);

  async function resolve(hostname: string) {
    const found = await lookup(hostname);
    const [first, ...others] = found.filter(permits).map((address) => ({ address, family: isIP(address) }));
    if (first) return [first, ...others] as const;
    throw found[0] === undefined
      ? Object.assign(new Error(`${hostname} has no address`), { code: 'ENOTFOUND' })
      : new AddressBlocked(found[0]);
  }

  // The socket connects to the very addresses that were checked, so a second answer from DNS cannot slip by.
  const guardedLookup: LookupFunction = (hostname, { all }, answer) => {
    resolve(hostname).then(
      (found) => (all ? answer(null, [...found]) : answer(null, found[0].address, found[0].family)),
      (error) => answer(error instanceof Error ? error : new Error(`The lookup of ${hostname} failed`), ''),
    );
  };
  const connect = buildConnector({ lookup: guardedLookup, timeout: connectTimeout, signal: closing, ca });

  return (target, answer) => {
    // Node looks up no IP literal.
    if (isIP(target.hostname) === 0 || permits(target.hostname)) connect(target, answer);
    else queueMicrotask(() => answer(new AddressBlocked(target.hostname), null));
  };
}

async function everyAddress(hostname: string): Promise<string[]> {
  return (await systemLookup(hostname, { all: true })).map(({ address }) => address);
}
