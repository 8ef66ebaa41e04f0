// Makes each store's fixture of a new format: node --import tsx test/formats/make.ts <format>
// A fixture that exists is left alone, since it stands for the data that users have.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { connect } from '../../src/index.ts';
import { fill, NAMESPACE, read } from './contents.ts';

// A run names its host.
os.hostname = () => 'host';
syncBuiltinESMExports();

if (!/^\d+$/.test(process.argv[2])) throw new Error(`Give the format's number.`);
const folder = join(import.meta.dirname, process.argv[2]);
mkdirSync(folder, { recursive: true });

for (const store of readdirSync('test/stores')) {
  const { extension, save } = await import(`../stores/${store}/snapshot.ts`);
  const file = join(folder, `${store}.${extension}`);
  if (existsSync(file)) continue;
  const server = await (await import(`../stores/${store}/server.ts`)).startServer();
  const client = await connect(server.url.replace('{namespace}', NAMESPACE), { namespace: NAMESPACE });
  // A stack names files. It is cut only for this long, because tsx needs one to load the drivers.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  await fill(client);
  Error.stackTraceLimit = stackTraceLimit;
  // By then the short delays are over, so that no job's state depends on when it is read.
  await sleep(1100);
  writeFileSync(join(folder, `${store}.json.gz`), gzipSync(JSON.stringify(await read(client))));
  await client.close();
  await save(server, NAMESPACE, file);
  await server.stop();
}
