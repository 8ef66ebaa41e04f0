import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/processes.ts';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.keys(manifest.exports).flatMap((path) =>
  path.endsWith('.json') ? [] : `verdictq${path.slice(1)}`,
);

const PROGRAM = `
  import { connect, Undeliverable } from 'verdictq';
  ${entries.map((entry) => `import '${entry}';`).join('\n')}
  const client = await connect('sqlite:jobs.db');
  const queue = client.queue<{ n: number }>('jobs');
  await queue.add({ n: 1 });
  await (await queue.work(({ data }) => Promise.reject(new Undeliverable(data.n.toFixed(1))))).idle();
  await client.close();`;

test('the tarball installs into an empty project, type-checks there, and runs', { timeout: 400_000 }, () => {
  const folder = scratchFolder();
  const run = (program, ...args) => {
    try {
      return execFileSync(program, args, { cwd: folder, encoding: 'utf8', stdio: ['ignore', 'pipe', 'pipe'] });
    } catch (error) {
      throw new Error(`${error.message}\n${error.stdout}`);
    }
  };
  const tool = (name, ...args) => run(resolve('node_modules/.bin', name), ...args);

  // npm would run `prepare`, and so rebuild dist/ under the other tests.
  const { scripts: _, ...published } = manifest;
  const source = scratchFolder();
  for (const name of [...manifest.files, 'README.md', 'LICENSE']) cpSync(name, join(source, name), { recursive: true });
  writeFileSync(join(source, 'package.json'), JSON.stringify(published));
  run('npm', 'pack', source);
  const [tarball] = readdirSync(folder);
  tool('publint', 'run', tarball, '--strict');
  tool('attw', tarball, '--profile', 'esm-only');

  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  run(
    'npm',
    'install',
    '--ignore-scripts',
    '--prefer-offline',
    `./${tarball}`,
    `@types/node@${manifest.devDependencies['@types/node']}`,
  );
  expect(() => run('node_modules/.bin/verdictq', 'migrate')).toThrow('npm rebuild better-sqlite3');
  // Compiling SQLite takes minutes, and this checkout has done it.
  for (const name of ['build/Release/better_sqlite3.node', 'lib']) {
    cpSync(join('node_modules/better-sqlite3', name), join(folder, 'node_modules/better-sqlite3', name), {
      recursive: true,
    });
  }

  writeFileSync(join(folder, 'main.ts'), PROGRAM);
  tool('tsc', '--strict', '--module', 'nodenext', '--target', 'es2023', '--types', 'node', 'main.ts');
  run(process.execPath, 'main.js');
  const { failures } = JSON.parse(run('node_modules/.bin/verdictq', 'health', '--store', 'sqlite:jobs.db', '--json'));
  expect(failures).toMatchObject([{ kind: 'misconfigured', message: '1.0' }]);
  const shipped = readdirSync(join(folder, 'node_modules/verdictq'), { recursive: true });
  for (const pattern of [/dashboard\/app\.js$/, /\.lua$/, /\.sql$/])
    expect(shipped).toContainEqual(expect.stringMatching(pattern));
  expect(shipped.filter((file) => /\.test\.|conformance/.test(file))).toEqual([]);
});
