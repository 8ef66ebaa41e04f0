import { execFileSync } from 'node:child_process';

export const extension = 'tar.gz';

export async function save(server, _, file) {
  await server.kill();
  execFileSync('tar', ['--numeric-owner', '-czf', file, '-C', server.folder, 'jetstream']);
}

export async function restore(server, _, file) {
  await server.kill();
  execFileSync('tar', ['-xzf', file, '-C', server.folder]);
  await server.start();
}
