import { mkdirSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';

/** Runs `work` under the CPU profiler, saves the profile, and prints where the time went. */
export async function profiled(name, work) {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.setSamplingInterval', { interval: 250 });
  await session.post('Profiler.start');
  const result = await work();
  const { profile } = await session.post('Profiler.stop');
  session.disconnect();

  const folder = join(import.meta.dirname, 'results');
  const file = join(folder, `${name}.cpuprofile`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(file, JSON.stringify(profile));
  console.error(`Own time, from ${file}\n${hottest(profile).join('\n')}`);
  return result;
}

function hottest({ nodes, samples }) {
  const hits = new Map();
  for (const { callFrame, hitCount = 0 } of nodes) {
    const { functionName, url, lineNumber } = callFrame;
    const place = url && `${url.replace(/.*\/(node_modules|dist|bench)\//, '')}:${lineNumber + 1}`;
    const name = `${functionName || '(anonymous)'} ${place}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
  }
  return [...hits]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 25)
    .map(([name, count]) => `${((100 * count) / samples.length).toFixed(1).padStart(6)}% ${name}`);
}
