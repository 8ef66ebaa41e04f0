import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** Builds the dashboard if its source is newer than what is in dist/. */
export function buildDashboard() {
  const builtAt = statSync('dist/dashboard/app.js', { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const sources = readdirSync('dashboard', { recursive: true }).map((file) => join('dashboard', file));
  if (sources.every((file) => statSync(file).mtimeMs <= builtAt)) return;
  // Another test file may be serving the old files meanwhile.
  const command = ['node_modules/vite/bin/vite.js', 'build', 'dashboard', '--emptyOutDir=false'];
  execFileSync(process.execPath, command, { env: { ...process.env, NODE_ENV: 'production' }, stdio: 'inherit' });
}
