import { existsSync, readdirSync } from 'node:fs';
import { defineConfig } from 'vitest/config';

const known = readdirSync('test/stores').filter((store) => existsSync(`test/stores/${store}/server.ts`));
const stores = process.env.VERDICTQ_TEST_STORES?.split(',') ?? known;
for (const store of stores) {
  if (!known.includes(store))
    throw new Error(`VERDICTQ_TEST_STORES names '${store}'. The stores are ${known.join(', ')}.`);
}
if (stores.length < known.length) console.warn(`Testing only ${stores.join(', ')}, as VERDICTQ_TEST_STORES says.`);

const shared = { testTimeout: 60_000, hookTimeout: 60_000, expect: { poll: { timeout: 20_000, interval: 20 } } };

export default defineConfig({
  test: {
    // Most tests wait for a server or a child process, so even two cores carry three files.
    maxWorkers: 3,
    projects: [
      {
        test: {
          ...shared,
          name: 'once',
          include: ['src/**/*.test.ts', 'test/**/*.test.ts'],
          exclude: ['test/behaviour/**', 'test/stores/**'],
        },
      },
      ...stores.map((store) => ({
        test: {
          ...shared,
          name: store,
          include: ['test/behaviour/**/*.test.ts', `test/stores/${store}/**/*.test.ts`],
          globalSetup: 'test/support/start-store.ts',
        },
      })),
    ],
  },
});
