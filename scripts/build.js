// Type-checks and compiles the source into dist/, with the Lua and SQL files that it reads, and the dashboard.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';

const run = (...command) => execFileSync(process.execPath, command, { stdio: 'inherit' });

process.chdir(`${import.meta.dirname}/..`);
rmSync('dist', { recursive: true, force: true });
run('node_modules/typescript/bin/tsc');
run('node_modules/typescript/bin/tsc', '--project', 'dashboard');
run('node_modules/vite/bin/vite.js', 'build', 'dashboard');
for (const file of readdirSync('src', { recursive: true })) {
  if (/\.(lua|sql)$/.test(file)) cpSync(`src/${file}`, `dist/${file}`);
}
for (const bin of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) chmodSync(bin, 0o755);
