import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Client } from '../client/client.ts';
import { invalid } from '../model/errors.ts';
import type { HandlerOptions, Token } from '../server/index.ts';
import { list } from './flags.ts';
import type { Shell } from './shell.ts';
import { readTextFile } from './text-file.ts';
import { loadModule } from './user-module.ts';

interface Flags {
  port: number;
  host: string;
  token?: string;
  tokens?: string;
  allow?: string[];
}

/** How long the requests in flight get once the server is told to stop. */
const LAST_REQUESTS = 5000;

export function registerServe(program: Command, shell: Shell): void {
  program
    .command('serve')
    .helpGroup('Operations:')
    .description('serve the dashboard, the HTTP API and /metrics; with no module, deliver webhooks too')
    .argument('[module]', 'starts your workers, and may return { queues, webhooks, notifications }')
    .addOption(new Option('--port <n>', '0 picks a free one').env('VERDICTQ_PORT').argParser(port).default(7878))
    .addOption(
      new Option('--host <address>', 'any but loopback needs a token').env('VERDICTQ_HOST').default('127.0.0.1'),
    )
    .addOption(new Option('--token <secret>', 'a token that may do everything').env('VERDICTQ_TOKEN'))
    .addOption(
      new Option('--tokens <file>', 'a JSON list of { token, name, readOnly, tenant }').env('VERDICTQ_TOKENS_FILE'),
    )
    .option('--allow <ranges>', 'private addresses that webhooks may go to, such as 10.0.0.0/8', list)
    .action((module: string | undefined, flags: Flags) => serve(shell, module, flags));
}

async function serve(shell: Shell, module: string | undefined, flags: Flags): Promise<void> {
  const stop = shell.stopRequested();
  const tokens = await readTokens(flags);
  if (module !== undefined && flags.allow) throw invalid('With a module, give allow to webhooks() there, not --allow.');
  const start = module === undefined ? undefined : await loadModule(module);
  const client = await shell.connect({ create: true });
  const { queues, webhooks, notifications }: HandlerOptions = start
    ? Object(await start(client))
    : await deliverWebhooks(client, flags);

  const { createHandler } = await import('../server/index.ts');
  const server = createServer(createHandler(client, { tokens, queues, webhooks, notifications }).node);
  const url = await listen(server, flags);
  shell.print({ url }, () => [
    `Dashboard  ${url}/`,
    `API        ${url}/openapi.json`,
    `Access     ${tokens ? 'by token' : 'this machine only, with no token'}`,
  ]);

  await stop;
  const impatience = setTimeout(() => server.closeAllConnections(), LAST_REQUESTS);
  await once(server.close(), 'close');
  clearTimeout(impatience);
}

async function deliverWebhooks(client: Client, { allow }: Flags): Promise<HandlerOptions> {
  const webhooks = (await import('../delivery/webhooks/index.ts')).webhooks(client, { allow });
  await webhooks.work();
  return { webhooks };
}

async function readTokens({ token, tokens: file, host }: Flags): Promise<Token[] | undefined> {
  const { check } = await import('../model/options.ts');
  const { isLoopback, secret, tokenList } = await import('../server/access.ts');
  const tokens: Token[] = [
    ...(token === undefined ? [] : [{ token: check(secret, token, 'The token') }]),
    ...(file === undefined ? [] : check(tokenList, readJson(file), file)),
  ];
  const padded = tokens.find(({ tenant }) => tenant !== tenant?.trim());
  if (padded) throw invalid(`${file}: the tenant '${padded.tenant}' has a space at its start or end. Remove it.`);
  if (tokens.length > 0) return tokens;
  if (isLoopback(host)) return undefined;
  throw invalid(`Others could reach '${host}', so it needs a token. Set VERDICTQ_TOKEN, or give --tokens <file>.`);
}

function readJson(file: string): unknown {
  const text = readTextFile(file);
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message would quote a token.
    const position = / at position (\d+)/.exec(String(error))?.[1];
    const where = position ? ` at line ${text.slice(0, Number(position)).split('\n').length}` : '';
    const shape =
      '[{ "token": "…", "tenant": "acme" }], with straight quotes and no comment, code fence or trailing comma';
    throw invalid(`${file} is not valid JSON${where}. It should read ${shape}.`);
  }
}

async function listen(server: Server, { port, host }: Flags): Promise<string> {
  await once(server.listen(port, host), 'listening').catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'EADDRINUSE') error.message = `Port ${port} is in use. Choose another with --port.`;
    throw error;
  });
  const address = server.address();
  return `http://${host.includes(':') ? `[${host}]` : host}:${typeof address === 'object' ? address?.port : port}`;
}

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 65_536) return Number(text);
  throw new InvalidArgumentError('Give a port from 0 to 65535.');
}
