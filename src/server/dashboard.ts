import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';

/** The same folder from src/server and from dist/server. */
const BUILT = new URL('../../dist/dashboard/', import.meta.url);

const ICON = `<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'><rect width='24' height='24' rx='6' fill='#3b4fd8'/><path d='m6.5 11 4 6 7-10' fill='none' stroke='#fff' stroke-width='2.6' stroke-linecap='round' stroke-linejoin='round'/></svg>`;

export interface Page {
  html: string;
  headers: Record<string, string>;
}

/**
 * One document that holds its own script and style. It refers to no other file, so it works under any
 * path, with or without a closing slash, and its policy can allow exactly those two texts.
 */
export async function dashboardPage(): Promise<Page> {
  const read = (file: string) => readFile(new URL(file, BUILT), 'utf8');
  const [code, style] = await Promise.all([read('app.js'), read('app.css')]);
  const script = code.replace(/<(?=\/script|!--)/gi, '\\x3C');
  const policy = [
    `default-src 'none'`,
    `script-src ${hash(script)}`,
    `style-src ${hash(style)}`,
    `connect-src 'self'`,
    'img-src data:',
    `base-uri 'none'`,
    `form-action 'none'`,
    `frame-ancestors 'none'`,
    `require-trusted-types-for 'script'`,
  ];
  const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>verdictq</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${style}</style>
</head>
<body>
<noscript>The dashboard needs JavaScript.</noscript>
<script type="module">${script}</script>
</body>
</html>
`;
  return {
    html,
    headers: { 'content-type': 'text/html; charset=utf-8', 'content-security-policy': policy.join('; ') },
  };
}

function hash(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}
