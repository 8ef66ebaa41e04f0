import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { openClient } from '../support/clients.ts';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');
const memory = () => openClient({ url: 'sqlite::memory:', namespace: 'default' });

function heapInUse() {
  collect();
  return process.memoryUsage().heapUsed;
}

test('a client keeps nothing for a queue whose handles are gone', async () => {
  const client = await memory();
  const before = heapInUse();
  for (let n = 0; n < 50_000; n++) client.queue(`queue-${n}`);
  await expect.poll(() => heapInUse() - before, { timeout: 20_000 }).toBeLessThan(4_000_000);
});

test('a wait and an add outlive their handles, and closing still answers both', async () => {
  const client = await memory();
  const { id } = await client.queue('waited').add({});
  const waiting = client
    .queue('waited')
    .wait(id)
    .catch(({ code }) => code);
  const collected = nextTurn().then(() => {
    collect();
    return client.close();
  });
  const adding = client.queue('added').add({});
  await collected;
  expect([await waiting, (await adding).added]).toEqual(['CLOSED', true]);
});
