import { once } from 'node:events';
import { createServer } from 'node:http';
import { type Command, Option } from 'commander';
import type { Client } from '../../client/client.ts';
import { invalid } from '../../model/errors.ts';
import type { Rate } from '../../model/limits.ts';
import type { HandlerOptions, Token } from '../../server/index.ts';
import type { Cli } from '../cli.ts';
import { list, positiveInteger, rate } from '../input/flags.ts';
import { readTextFile } from '../input/text-file.ts';
import { loadModule } from '../input/user-module.ts';
import { listen, port } from '../listen.ts';
import { keepEventsOption, proxyOption, verdictOption, verdictsFrom } from './webhooks/input.ts';

interface Flags {
  port: number;
  host: string;
  token?: string;
  tokens?: string;
  allow?: string[];
  proxy?: string;
  keepEvents?: number | 'forever';
  maxEndpoints?: number;
  verdict?: string[];
  origins?: string[];
  rate?: Rate;
  browserRate?: Rate;
  maxPolls?: number;
}

/** How long the requests in flight get once the server is told to stop. */
const LAST_REQUESTS = 5000;

export function registerServe(program: Command, cli: Cli): void {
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
      new Option('--tokens <file>', 'a JSON list of { token, name, readOnly, tenant, queues, can, rate }').env(
        'VERDICTQ_TOKENS_FILE',
      ),
    )
    .addOption(
      new Option('--origins <origins>', 'whose pages may call with a browser token, such as https://app.example.com')
        .env('VERDICTQ_ORIGINS')
        .argParser((text, earlier?: string[]) => list(text, earlier).filter(Boolean)),
    )
    .option('--rate <rate>', 'requests from one token (default: 200000/10s)', rate)
    .option('--browser-rate <rate>', 'requests from one browser token (default: 1000/10s)', rate)
    .option('--max-polls <n>', `remote workers' long polls that may be open at once (default: 10000)`, positiveInteger)
    .option('--allow <ranges>', 'private addresses that webhooks may go to, such as 10.0.0.0/8', list)
    .addOption(proxyOption())
    .addOption(keepEventsOption('keep published events this long, for replay'))
    .addOption(verdictOption())
    .option('--max-endpoints <n>', 'webhook endpoints that one tenant may have (default: any number)', positiveInteger)
    .action((module: string | undefined, flags: Flags) => serve(cli, module, flags));
}

async function serve(cli: Cli, module: string | undefined, flags: Flags): Promise<void> {
  const stop = cli.shutdownRequested();
  const tokens = await readTokens(flags);
  const [misplaced] = Object.entries(outboxOptions(flags)).find(([, value]) => value !== undefined) ?? [];
  if (module !== undefined && misplaced)
    throw invalid(`With a module, give ${misplaced} to webhooks() there, not as a flag or its variable.`);
  const start = module === undefined ? undefined : await loadModule(module);
  const client = await cli.connect({ create: true });
  const { queues, webhooks, notifications }: HandlerOptions = start
    ? Object(await start(client))
    : await deliverWebhooks(client, flags);

  const { createHandler } = await import('../../server/index.ts');
  const access = { tokens, origins: flags.origins, rate: flags.rate, browserRate: flags.browserRate };
  const handler = createHandler(client, { ...access, maxPolls: flags.maxPolls, queues, webhooks, notifications });
  const server = createServer(handler.node);
  const url = await listen(server, flags.port, flags.host, '--port');
  cli.print({ url }, () => [
    `Dashboard  ${url}/`,
    `API        ${url}/openapi.json`,
    `Access     ${tokens ? 'by token' : 'this machine only, with no token'}`,
  ]);

  await stop;
  const deadline = setTimeout(() => server.closeAllConnections(), LAST_REQUESTS);
  // A connection stays open after its last answer, as that of a poll does.
  const idle = setInterval(() => server.closeIdleConnections(), 50);
  void handler.close();
  await once(server.close(), 'close');
  clearInterval(idle);
  clearTimeout(deadline);
}

function outboxOptions({ allow, proxy, keepEvents, maxEndpoints, verdict }: Flags) {
  return { allow, proxy, keepEvents, maxEndpoints, verdicts: verdictsFrom(verdict) };
}

async function deliverWebhooks(client: Client, flags: Flags): Promise<HandlerOptions> {
  const webhooks = (await import('../../delivery/webhooks/index.ts')).webhooks(client, outboxOptions(flags));
  await webhooks.work();
  return { webhooks };
}

async function readTokens({ token, tokens: file, host }: Flags): Promise<Token[] | undefined> {
  const { check } = await import('../../model/options.ts');
  const { isLoopback, secret, tokenList } = await import('../../server/access.ts');
  const tokens: Token[] = [
    ...(token === undefined ? [] : [{ token: check(secret, token, 'The token') }]),
    ...(file === undefined ? [] : check(tokenList, readJson(file), file)),
  ];
  for (const { tenant, queues = [] } of tokens) {
    const padded = [tenant, ...queues].find((name) => name !== name?.trim());
    if (padded === undefined) continue;
    const what = padded === tenant ? 'tenant' : 'queue';
    throw invalid(`${file}: the ${what} '${padded}' has a space at its start or end. Remove it.`);
  }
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
