// Works off the notifications through a channel that does nothing, and reports its peak memory.
import { readFileSync } from 'node:fs';
import { notifications } from '../dist/delivery/notifications/index.js';
import { connect } from '../dist/index.js';

const { url, namespace } = JSON.parse(process.argv[2]);
process.on('disconnect', () => process.exit(1));

const client = await connect(url, { namespace });
let sent = 0;
const none = {
  send() {
    sent += 1;
  },
};
await (await notifications(client, { channels: { none } }).work()).idle();
await client.close();
const peak = (Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]) * 1024) / 1e6;
process.send({ sent, peak }, () => process.exit(0));
