import { join as joinPath } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ledger, load, settings, verdictq } from '../member.ts';
import { digestOf, LEASE } from '../script.ts';
import { COMMANDS, letterOf, SCHEDULES, TICK, TICKS } from './script.ts';

const COMMAND = `read -r code
[ "$code" = 75 ] && [ "$VERDICTQ_JOB_ATTEMPT" != 1 ] && code=0
[ "$code" = 78 ] || echo "{\\"event\\":\\"command ran\\",\\"at\\":0,\\"name\\":\\"$VERDICTQ_JOB_IDEMPOTENCY_KEY\\",\\"code\\":\${code:-null}}" >> "$COMMAND_LEDGER"
sleep 0.05
exit "$code"`;

let sends = 0;

export async function letterChannels() {
  const { failover, inbox } = await load('delivery/notifications/index.js');
  const runOf = new WeakMap();
  const provider = (at) => ({
    async send(message, { attempt }) {
      const { name } = message.data;
      if (!runOf.has(message)) runOf.set(message, ++sends);
      const does = at === 0 && attempt === 1 ? letterOf(name).first : 'accepts';
      const file = digestOf(message.attachments?.[0].content);
      ledger.write('mailed', { name, run: runOf.get(message), message: message.id, does, file });
      await sleep(10);
      if (does === 'refuses') throw new verdictq.Undeliverable('Scripted');
      if (does === 'may have sent') throw new Error('Scripted');
    },
  });
  return { inbox: inbox(), mail: failover([provider(0), provider(1)]) };
}

/** The commands are run as `verdictq work --exec` runs them, but in this process, which the faults hit. */
export async function extraWorkers(client, policy) {
  const { oneQueue } = await load('cli/commands/work/one-queue.js');
  const { ProcessGroups } = await load('worker/isolation/process-groups.js');
  process.env.COMMAND_LEDGER = joinPath(settings.folder, 'commands.ledger');
  const flags = { ...policy, exec: COMMAND, concurrency: 2, lease: LEASE };
  const groups = new ProcessGroups();
  const ticks = client.queue(TICKS, policy);
  return [
    () => oneQueue(COMMANDS, undefined, flags, groups)(client),
    () => Promise.all(SCHEDULES.map((name) => ticks.schedule(name, { every: TICK, missed: 'all', data: {} }))),
    () => ticks.work(() => {}, { lease: LEASE }),
  ];
}
