import type { Command } from 'commander';
import type { PublishOptions, SendOptions } from '../delivery/webhooks/index.ts';
import { invalid } from '../model/errors.ts';
import { duration, list, positiveInteger } from './flags.ts';
import type { Shell } from './shell.ts';
import { counted } from './table.ts';
import { registerEndpoints } from './webhooks-endpoints.ts';
import { bodyFrom, headersFrom, openHooks, repeated, secretOption, textFrom } from './webhooks-input.ts';
import { registerListen } from './webhooks-listen.ts';

type AddFlags = Pick<PublishOptions, 'tenant' | 'idempotencyKey' | 'delay'>;

interface SendFlags extends AddFlags, Pick<SendOptions, 'method'> {
  header?: string[];
  secret?: string;
  unsigned?: boolean;
}

interface WorkFlags {
  allow?: string[];
  concurrency?: number;
  timeout?: number;
}

const EXAMPLES = `
Secrets are encrypted with VERDICTQ_ENCRYPTION_KEY if it is set. Deliveries are the jobs of the
queue "webhooks", so the commands for jobs and queues apply to them.

Examples:
  verdictq webhooks create https://example.com/hooks --events 'invoice.*'
  verdictq webhooks publish invoice.paid '{"id": 7}'
  verdictq webhooks work`;

export function registerWebhooks(program: Command, shell: Shell): void {
  const group = program
    .command('webhooks')
    .helpGroup('Deliveries:')
    .description('manage endpoints, publish events, and receive them locally')
    .addHelpText('after', EXAMPLES);
  registerEndpoints(group, shell);
  const command = (name: string, does: string) => group.command(name).helpGroup('Deliveries:').description(does);

  withAddFlags(command('publish', 'add a delivery of an event for each matching endpoint'))
    .argument('<type>', 'as in invoice.paid')
    .argument('[data]', 'JSON, which goes out unchanged; - reads standard input')
    .action(async (type: string, data: string | undefined, flags: AddFlags) => {
      const json = await textFrom(data);
      const event = await (await openHooks(shell)).publish({ type, json, ...flags });
      shell.print(event, () => `Published ${event.id} to ${counted(event.deliveries.length, 'endpoint')}.`);
    });

  withAddFlags(command('send', 'add one HTTP call with no endpoint'))
    .argument('<url>')
    .argument('[body]', 'goes out byte for byte; - reads standard input')
    .option('-X, --method <method>', '(default: POST)')
    .option('-H, --header <header>', `as in 'x-key: value'; may be repeated`, repeated)
    .addOption(secretOption('the secret to sign with'))
    .option('--unsigned', 'send with no signature')
    .action(async (url: string, given: string | undefined, { header, secret, unsigned, ...flags }: SendFlags) => {
      const signing = unsigned ? false : secret;
      if (signing === undefined) throw invalid('Give --secret to sign with, or say --unsigned.');
      const call: SendOptions = {
        url,
        body: await bodyFrom(given),
        headers: headersFrom(header),
        secret: signing,
        ...flags,
      };
      const { id, added } = await (await openHooks(shell, { create: true })).send(call);
      shell.print({ id, added }, () => (added ? `Added delivery ${id}.` : `Delivery ${id} already has that key.`));
    });

  command('redeliver', 'send a dead, cancelled or succeeded delivery again')
    .argument('<id>', `the delivery's id`)
    .option('--tenant <name>', `only if it is this tenant's`)
    .action(async (id: string, flags: { tenant?: string }) => {
      const moved = await (await openHooks(shell)).redeliver(id, { ...flags, by: shell.user });
      shell.print(moved, () => `Delivery ${id} will be sent again.`);
    });

  command('work', 'sign and send deliveries until stopped')
    .option('--allow <ranges>', 'private addresses that may be reached, as in 127.0.0.0/8', list)
    .option('--concurrency <n>', 'requests at once (default: 100)', positiveInteger)
    .option('--timeout <duration>', 'for each request (default: 30s)', duration)
    .action(async ({ concurrency, ...options }: WorkFlags) => {
      const stop = shell.stopRequested();
      const { logger } = shell;
      const worker = await (await openHooks(shell, { create: true, ...options })).work({
        concurrency,
        onError: (err, { id, key, state }) => logger.warn({ id, key, state, err }, 'A delivery failed'),
      });
      logger.info({ worker: worker.id }, 'Delivering webhooks');
      await stop;
    });

  registerListen(command('listen', 'receive webhooks on loopback, verify them and print them'), shell);

  command('reencrypt', 'encrypt all secrets under the first key in VERDICTQ_ENCRYPTION_KEY')
    .helpGroup('Endpoints:')
    .action(async () => {
      const { count, unreadable } = await (await openHooks(shell)).reencrypt();
      shell.print({ count, unreadable }, () => `Encrypted ${counted(count, 'record')} anew.`);
      if (unreadable > 0)
        throw invalid(`No key opens ${counted(unreadable, 'record')}. Set VERDICTQ_ENCRYPTION_KEY=<new>,<old>.`);
    });
}

function withAddFlags(command: Command): Command {
  return command
    .option('--tenant <name>', 'whose it is')
    .option('--idempotency-key <key>', 'makes the command safe to repeat')
    .option('--delay <duration>', 'wait before the first try', duration);
}
