import { escapeHtml } from './liquid.ts';
import type { UnsubscribeLinks } from './unsubscribe-links.ts';

const HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': `default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'`,
  'cache-control': 'no-store',
  'referrer-policy': 'no-referrer',
  allow: 'GET, HEAD, POST',
};

/** Serves both RFC 8058's one-click POST and a person who follows the link. */
export async function answerUnsubscribe(
  links: UnsubscribeLinks,
  { url, method }: Pick<Request, 'url' | 'method'>,
): Promise<Response> {
  if (!HEADERS.allow.split(', ').includes(method)) return page(405, 'This link takes GET and POST');
  // Express and node:http give only the path.
  const optOut = await links.read(new URLSearchParams(/\?[^#]*/.exec(url)?.[0]).get('token') ?? '');
  if (!optOut) return page(400, 'This link is not valid', '<p>Check that all of it was copied.</p>');

  const topics = optOut.topics.includes('*') ? 'anything' : optOut.topics.join(', ');
  const what = escapeHtml(`messages about ${topics} by ${optOut.channel}`);
  if (method !== 'POST')
    return page(200, 'Unsubscribe', `<form method="post"><p>Stop ${what}?</p><button>Unsubscribe</button></form>`);
  await links.apply(optOut);
  return page(200, 'You are unsubscribed', `<p>You will get no more ${what}.</p>`);
}

function page(status: number, heading: string, content = ''): Response {
  const html = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>${heading}</title>
<style>body { font: 1rem/1.5 system-ui; max-width: 32rem; margin: 4rem auto; padding: 0 1rem } button { font: inherit; padding: .5rem 1rem }</style>
<h1>${heading}</h1>
${content}
</html>`;
  return new Response(html, { status, headers: HEADERS });
}
