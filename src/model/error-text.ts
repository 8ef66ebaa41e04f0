import { inspect } from 'node:util';
import { clipped, storable } from './text.ts';

const MAX_CAUSES = 32;
const MAX_BYTES = 2048;
/** Of those, what the causes may take from a long message, and what one of them may take from the others. */
const MAX_CAUSES_BYTES = 1024;
const MAX_CAUSE_LENGTH = 400;

/**
 * The text of any thrown value: `own` is its message, and `message` goes on with what its causes add to that.
 * It never throws, whatever getters or proxies the value has.
 */
export function errorText(thrown: unknown): { own: string; message: string } {
  const own = ownMessage(thrown);
  let said = own.slice(0, MAX_BYTES - MAX_CAUSES_BYTES);
  let added = '';
  for (const { link, separator } of underlying(thrown)) {
    const text = messageOf(link).slice(0, MAX_BYTES).trim();
    const safe = withoutSecrets(text);
    if (said.includes(text) || said.includes(safe)) continue;
    said += `\n${safe}`;
    const afterSentence = /[.:!?]\s?$/.test((added || own).slice(-2));
    added += (afterSentence ? ' ' : added ? separator : ': ') + clipped(safe, MAX_CAUSE_LENGTH);
  }
  added &&= storable(added, MAX_CAUSES_BYTES);
  const room = MAX_BYTES - (added ? Buffer.byteLength(JSON.stringify(added)) : 0);
  return { own: storable(own, MAX_BYTES), message: storable(own, room) + added };
}

/** The value itself, then its `cause`, and so on. */
export function causeChain(thrown: unknown): unknown[] {
  const chain: unknown[] = [];
  for (let link = thrown; link != null && chain.length < MAX_CAUSES; link = property(link, 'cause')) chain.push(link);
  return chain;
}

export function property(owner: unknown, key: string | number): unknown {
  try {
    return owner == null ? undefined : Reflect.get(Object(owner), key);
  } catch {
    return undefined;
  }
}

/** Every cause and every member of an `AggregateError`, depth first. */
function underlying(thrown: unknown): { link: unknown; separator: string }[] {
  const found = new Map<unknown, string>([[thrown, '']]);
  const visit = (link: unknown, separator: string) => {
    if (link == null || found.has(link) || found.size > MAX_CAUSES) return;
    found.set(link, separator);
    descend(link);
  };
  const descend = (link: unknown) => {
    // It says all that is safe to say of its cause, which is a driver's own error.
    if (property(link, 'name') === 'VerdictqError') return;
    const members = property(link, 'errors');
    for (let at = 0; typeof members === 'object' && at < MAX_CAUSES; at++)
      visit(property(members, at), at ? '; ' : ': ');
    visit(property(link, 'cause'), ': ');
  };
  descend(thrown);
  return [...found].slice(1).map(([link, separator]) => ({ link, separator }));
}

function ownMessage(thrown: unknown): string {
  const [own, ...ofCauses] = causeChain(thrown).map(messageOf);
  const message = own || withoutSecrets(ofCauses.find(Boolean)?.slice(0, MAX_BYTES) ?? '');
  if (message) return message;
  const name = property(thrown, 'name');
  if (typeof name === 'string' && typeof property(thrown, 'stack') === 'string') return `${name} with no message`;
  try {
    return `The handler threw ${inspect(thrown, { depth: 1, breakLength: Number.POSITIVE_INFINITY })}`;
  } catch {
    return 'The handler threw a value that cannot be read';
  }
}

function messageOf(link: unknown): string {
  const message = typeof link === 'string' ? link : property(link, 'message');
  return typeof message === 'string' ? message : '';
}

/**
 * A cause is worded by some library, which may quote its request. All of a URL but its host may be a secret, as Slack's is.
 * A plain word after `Basic` or `Bearer` is prose.
 */
function withoutSecrets(text: string): string {
  return text
    .replace(/\b[a-z][a-z\d+]{0,30}:\\?\/\\?\/\S+/gi, (written) => {
      const url = written.replaceAll('\\/', '/');
      if (!URL.canParse(url)) return '[hidden]';
      const { protocol, host } = new URL(url);
      const origin = `${protocol}//${host}`;
      return url === origin ? url : `${origin}/…`;
    })
    .replace(/\b(bearer|basic) ([\w.~+/=|:-]{8,})/gi, (all, scheme: string, rest: string) =>
      /^[A-Za-z][a-z]{0,14}[.:]?$/.test(rest) ? all : `${scheme} [hidden]`,
    );
}
