import type { Command } from 'commander';
import { clipped } from '../model/text.ts';
import { duration } from './flags.ts';
import { missing, openNotify, type PageFlags, paged, type Scope, scoped } from './notify-input.ts';
import type { Shell } from './shell.ts';
import { counted, table } from './table.ts';

export function registerInbox(notify: Command, shell: Shell): void {
  paged(scoped(notify, 'inbox', `list a recipient's inbox, newest first`))
    .argument('<recipient>')
    .option('--unread', 'only what is unread')
    .action(async (recipient: string, flags: PageFlags & { unread?: boolean }) => {
      const page = await (await openNotify(shell)).inbox.list(recipient, flags);
      shell.print(page, () =>
        page.items.length === 0
          ? 'There are no such items.'
          : table(page.items, {
              id: ({ id }) => id,
              received: ({ receivedAt }) => receivedAt,
              read: ({ read }) => read,
              topic: ({ topic }) => topic,
              title: ({ title }) => clipped(title, 60),
            }),
      );
      shell.noteNextPage(page);
    });

  scoped(notify, 'read', 'mark an inbox item read, or all of them')
    .argument('<recipient>')
    .argument('[id]', `the item's id`)
    .action(async (recipient: string, id: string | undefined, scope: Scope) => {
      const { inbox } = await openNotify(shell);
      if (id !== undefined && !(await inbox.markRead(recipient, id, scope))) missing('item');
      const count = id === undefined ? await inbox.markAllRead(recipient, scope) : 1;
      shell.print({ count }, () => `Marked ${counted(count, 'item')} read.`);
    });

  notify
    .command('prune')
    .description('remove old items, read or not, from every inbox')
    .requiredOption('--older-than <duration>', 'as in 90d', duration)
    .option('--tenant <name>', '(default: every tenant)')
    .action(async (flags: Scope & { olderThan: number }) => {
      const count = await (await openNotify(shell)).inbox.prune(flags);
      shell.print({ count }, () => `Removed ${counted(count, 'item')}.`);
    });
}
