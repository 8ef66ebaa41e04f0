/** Shorter text is no secret, and hiding it would garble every response. */
const SHORTEST_SECRET = 4;

const inJson = (text: string) => JSON.stringify(text).slice(1, -1);
const unicodeEscape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`;

/** How a receiver may write a secret: as it is, in JSON, in PHP's and .NET's JSON, and in a URL. */
const ENCODINGS: ((text: string) => string)[] = [
  (text) => text,
  inJson,
  (text) => inJson(text).replaceAll('/', '\\/'),
  (text) => text.replace(/[+&<>'"`]|[^ -~]/g, unicodeEscape),
  (text) => encodeURIComponent(text.toWellFormed()),
];

/** The text, with `[hidden]` for each secret that it echoes. */
export function concealed(text: string, secrets: readonly string[]): string {
  if (text.length < SHORTEST_SECRET) return text;
  return secrets
    .flatMap((secret) => partsOf(secret.trim()))
    .filter(({ length }) => length >= SHORTEST_SECRET && length <= text.length)
    .flatMap((part) => ENCODINGS.map((encode) => encode(part)))
    .sort((one, other) => other.length - one.length)
    .reduce((rest, secret) => rest.replaceAll(secret, '[hidden]'), text);
}

/** The secret, what follows its scheme or prefix, and the login and password in a Basic credential. */
function partsOf(secret: string): string[] {
  const bare = secret.replace(/^(\S+ |whsec_)/, '');
  const login = /^basic /i.test(secret) ? Buffer.from(bare, 'base64').toString() : '';
  return [...new Set([secret, bare, login, login.slice(login.indexOf(':') + 1)])];
}
