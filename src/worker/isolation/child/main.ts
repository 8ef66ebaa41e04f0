// The program of a child process. It is bundled into one script (see src/embedded/child.ts), so keep zod and the engine out.
import { Socket } from 'node:net';
import { StringDecoder } from 'node:string_decoder';
import { context, propagation, ROOT_CONTEXT } from '@opentelemetry/api';
import { MAX_RESULT_BYTES } from '../../../model/history.ts';
import { Marked } from '../../../model/verdict.ts';
import { detached } from '../../../runtime/async-context.ts';
import { flushed } from '../../../runtime/flushed.ts';
import type { Handler } from '../../handler.ts';
import { loadHandler } from '../../handler-module.ts';
import { Call, send } from './call.ts';
import { jobOf } from './job.ts';
import { FROM_PARENT, messageReader, type Start, storable, type ToChild } from './messages.ts';
import { packThrown } from './thrown.ts';

const [path = '', location] = process.argv.slice(2);
const calls = new Map<number, Call>();
let handler: Handler;

// Node gives a script from standard input these as globals, by which an ES module could take itself for CommonJS.
for (const name of ['module', 'exports', '__filename', '__dirname']) Reflect.deleteProperty(globalThis, name);

process.on('uncaughtExceptionMonitor', (error) => {
  if (process.listenerCount('uncaughtException') === 0) send({ type: 'failed', thrown: packThrown(error) });
});

const read = messageReader(receive);
const decoder = new StringDecoder();
const buffer = Buffer.allocUnsafeSlow(64 * 1024);
// One buffer for every read, where a stream would allocate one for each job.
const onread = { buffer, callback: (length: number) => read(decoder.write(buffer.subarray(0, length))) };
new Socket({ fd: FROM_PARENT, writable: false, ...{ onread } })
  .resume()
  .on('error', () => {})
  // A module that listens gets to flush and exit by itself.
  .on('close', () => process.emit('SIGTERM', 'SIGTERM') || flushed().then(() => process.exit(0)));

loadHandler(path, location).then(
  (loaded) => {
    handler = loaded;
    send({ type: 'ready' });
  },
  (error) => {
    send({ type: 'failed', thrown: packThrown(error) });
    process.exit(1);
  },
);

function receive(message: ToChild): void {
  if (message.type === 'forget') forget(message.call, 'suspended');
  else if (message.type !== 'start') calls.get(message.call)?.receive(message);
  else if (message.trace)
    void detached(() => context.with(propagation.extract(ROOT_CONTEXT, message.trace), () => run(message)));
  else void detached(() => run(message));
}

async function run(start: Start): Promise<void> {
  const call = new Call(start.call);
  calls.set(start.call, call);
  try {
    const result = await handler(jobOf(call, start));
    if (result instanceof Marked) throw result;
    call.tell({ type: 'ended', ...storable(result, 'result', MAX_RESULT_BYTES) });
  } catch (error) {
    call.tell({ type: 'ended', thrown: packThrown(error) });
  }
  forget(start.call, 'ended');
}

function forget(number: number, how: 'ended' | 'suspended'): void {
  calls.get(number)?.end(how);
  calls.delete(number);
}
