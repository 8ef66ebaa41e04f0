import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openClient } from '../support/clients.ts';
import { scratchFolder } from '../support/processes.ts';

export const COMMAND = ['--import', import.meta.resolve('tsx'), join(import.meta.dirname, '../../src/cli/bin.ts')];

/** Starts the real CLI. `output` grows as it prints, and `ended` gives its exit code with all that it printed. */
export function startCli(args, { input = '', env = {}, cwd = undefined } = {}) {
  const unset = { VERDICTQ_STORE: undefined, VERDICTQ_NAMESPACE: undefined, VERDICTQ_POSTGRES_SCHEMA: undefined };
  const child = spawn(process.execPath, [...COMMAND, ...args], { cwd, env: { ...process.env, ...unset, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  // The CLI may refuse its input before it has read it all.
  child.stdin.on('error', () => {}).end(input);
  const ended = once(child, 'close').then(([code]) => ({
    code,
    ...output,
    json: args.includes('--json') && output.stdout ? JSON.parse(output.stdout) : undefined,
  }));
  onTestFinished(() => void child.kill('SIGKILL'));
  return { child, output, ended };
}

export function cli(args, options = {}) {
  return startCli(args, options).ended;
}

/** A scratch folder with a SQLite store, a client on it, and the CLI pointed at both. */
export async function workspace() {
  const folder = scratchFolder();
  const url = `sqlite:${join(folder, 'jobs.db')}`;
  const client = await openClient({ url, namespace: 'default' });
  const within = (options) => ({ cwd: folder, ...options, env: { VERDICTQ_STORE: url, ...options?.env } });
  return {
    folder,
    client,
    queue: client.queue('jobs'),
    run: (args, options = {}) => cli(args, within(options)),
    start: (args, options = {}) => startCli(args, within(options)),
    file(name, content) {
      writeFileSync(join(folder, name), content);
      return name;
    },
  };
}
