import { getEventListeners } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { Sender } from '../../src/delivery/http/sender.ts';
import { LOOPBACK, startReceiver } from '../support/receiver.ts';

test('a signal ends a request where it stands, and keeps no listener from one that is over', async () => {
  const sender = new Sender({ allow: LOOPBACK });
  onTestFinished(() => sender.close());
  const controller = new AbortController();
  const { signal } = controller;
  const { url, requests } = await startReceiver(({ path }) => (path === '/' ? 200 : controller.abort()));
  const send = (path) => sender.send({ origin: url, path, method: 'POST', headers: {}, timeout: 50_000, signal });

  expect(await send('/')).toMatchObject({ sent: 'yes', status: 200 });
  expect(getEventListeners(signal, 'abort')).toEqual([]);
  expect(await send('/hang')).toMatchObject({ sent: 'maybe' });
  expect(await send('/late')).toMatchObject({ sent: 'no' });
  expect(requests.map(({ path }) => path)).toEqual(['/', '/hang']);
});
