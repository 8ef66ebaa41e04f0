// Type-checks and compiles the source into dist/, with the Lua and SQL files that it reads.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';

process.chdir(`${import.meta.dirname}/..`);
rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
for (const file of readdirSync('src', { recursive: true })) {
  if (/\.(lua|sql)$/.test(file)) cpSync(`src/${file}`, `dist/${file}`);
}
for (const bin of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) chmodSync(bin, 0o755);
