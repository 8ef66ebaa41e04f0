import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { command } from './server.ts';

export const extension = 'rdb';

export async function save({ port, folder }, _, file) {
  await command(port, 'SAVE');
  copyFileSync(join(folder, 'dump.rdb'), file);
}

export async function restore(server, _, file) {
  copyFileSync(file, join(server.folder, 'dump.rdb'));
  await server.restart();
}
