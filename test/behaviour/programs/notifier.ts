// Sends 100 digest items at once when told to, and works a channel that reports each message to the test.
import { once } from 'node:events';
import { notifications } from '../../../src/delivery/notifications/index.ts';
import { connect } from '../../../src/index.ts';

const { url, namespace, name } = JSON.parse(process.argv[2]);
const client = await connect(url, { namespace });
const send = ({ recipient, items }) => process.send({ to: recipient.id, items: items.map(({ data }) => data) });
const notify = notifications(client, { channels: { pager: { send } } });
await notify.work();
process.send('working');

await once(process, 'message');
await Promise.all(
  Array.from({ length: 100 }, (_, n) => {
    const [to, key] = [n % 2 ? 'ada' : 'bob', n % 4 < 2 ? 'a' : 'b'];
    return notify.send({ topic: 'news', to, data: { name, n, to, key }, digest: { key, window: 50 } });
  }),
);
process.send('sent');
