import { type Command, Option } from 'commander';
import type { Notification } from '../delivery/notifications/index.ts';
import { parseExactly } from './exact-json.ts';
import { duration, list } from './flags.ts';
import { registerInbox } from './notify-inbox.ts';
import { DIGEST_HELP, digestTiming, openNotify, scoped } from './notify-input.ts';
import { registerPreferences } from './notify-preferences.ts';
import { registerRecipients } from './notify-recipients.ts';
import { registerTemplates } from './notify-templates.ts';
import type { Shell } from './shell.ts';
import { cellText } from './table.ts';

interface SendFlags extends Omit<Notification, 'topic' | 'to' | 'data'> {
  data?: string;
  digestKey?: string;
}

const EXAMPLES = `
Channels are code, so a module sends the deliveries: verdictq work <module>. They are the jobs of the
queue "notifications", and the commands for jobs and queues apply to them.

Examples:
  verdictq notify recipients set ada --email ada@example.com --time-zone Europe/London
  verdictq notify send order.shipped ada --channels email,inbox --title 'On its way'
  verdictq notify preferences set --recipient ada --quiet-hours 22:00-07:00`;

const deliveries = (count: number) => `${cellText(count)} ${count === 1 ? 'delivery' : 'deliveries'}`;

export function registerNotify(program: Command, shell: Shell): void {
  const group = program
    .command('notify')
    .helpGroup('Deliveries:')
    .description('send notifications, and manage recipients, preferences, templates and inboxes')
    .addHelpText('after', EXAMPLES);

  scoped(group, 'send', 'add a delivery for each recipient and channel')
    .argument('<topic>', 'as in comment.created')
    .argument('<to...>', `recipients' ids, and selectors such as topic:post.7 or role:admin`)
    .requiredOption('--channels <names>', 'as in email,inbox', list)
    .option('--title <text>')
    .option('--body <text>')
    .option('--data <json>', 'for templates and channels')
    .addOption(new Option('--severity <level>').choices(['info', 'warning', 'critical']))
    .option('--digest <timing>', DIGEST_HELP, digestTiming)
    .option('--digest-key <key>', 'what a digest gathers by (default: the topic)')
    .option('--idempotency-key <key>', 'makes the command safe to repeat')
    .option('--delay <duration>', 'wait before the first try', duration)
    .action(
      async (topic: string, to: string[], { data: json, digest: timing, digestKey: key, ...flags }: SendFlags) => {
        const data = json === undefined ? undefined : parseExactly(json, '--data');
        const digest = (timing ?? key) === undefined ? undefined : { ...timing, key };
        const sent = await (await openNotify(shell, { create: true })).send({ topic, to, data, digest, ...flags });
        const more = to.some((entry) => entry.includes(':')) ? ' A worker will add those for the selectors.' : '';
        shell.print(sent, () => `Notification ${sent.id} has ${deliveries(sent.deliveries.length)}.${more}`);
      },
    );

  scoped(group, 'cancel', `cancel a notification's unfinished, dead and parked deliveries`)
    .argument('<id>', `the notification's id`)
    .action(async (id: string, scope: { tenant?: string }) => {
      const moved = await (await openNotify(shell)).cancel(id, { ...scope, by: shell.user });
      shell.print(moved, () => `Cancelled ${deliveries(moved.count)}.`);
    });

  for (const register of [registerRecipients, registerPreferences, registerTemplates, registerInbox])
    register(group, shell);
}
