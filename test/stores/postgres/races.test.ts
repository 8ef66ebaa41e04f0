import { expect, test } from 'vitest';
import { drive, failure, QUEUE, times } from '../../../src/store/conformance/fixture.ts';
import { freshPlace } from '../../support/clients.ts';
import { begin, openBareStore } from './databases.ts';

test('adds that commit in the middle of claims are all given out, and leave tallies and lanes exact', async () => {
  const place = freshPlace();
  const clients = await Promise.all(times(5, async () => drive(await openBareStore(place))));
  const [first] = clients;
  await first.store.setLane(QUEUE, { tenant: '', key: 'k1' }, { override: { ordered: true } });
  const fields = (n) => ({
    tenant: n % 4 ? '' : 't',
    key: `k${n % 5}`,
    priority: (n % 3) - 1,
    bundle: n % 7 < 2 ? 'b' : '',
    delay: n % 11 ? 0 : 5,
  });

  const added = [];
  const producers = clients.slice(0, 2).map(async ({ store, draft }, producer) => {
    const tx = producer === 0 ? await begin(place.url) : undefined;
    for (let n = 0; n < 400; n += 2) {
      added.push(...(await store.add(QUEUE, [draft(fields(n)), draft(fields(n + 1))], tx)));
      await tx?.query('COMMIT AND CHAIN');
    }
  });
  const finished = [];
  const consumers = clients.slice(2).map(async ({ report, change }) => {
    const ending = (job) => (job.tried || job.priority < 1 ? 'succeeded' : { state: 'ready', ...failure('E', 1) });
    for (let changes = [], deadline = Date.now() + 40_000; finished.length < 800 && Date.now() < deadline; ) {
      const { jobs, written } = await report({ limit: 6, changes });
      expect(written).not.toContain('stale');
      finished.push(...changes.filter(({ next }) => next.state === 'succeeded').map(({ job }) => job.id));
      changes = jobs.map((job) => change(job, ending(job)));
    }
  });
  await Promise.all([...producers, ...consumers]);

  expect(finished.sort()).toEqual(added.sort());
  expect(await first.count()).toMatchObject({ scheduled: 0, ready: 0, running: 0, succeeded: 800 });
  expect(await first.count({ tenant: 't' })).toMatchObject({ scheduled: 0, ready: 0, running: 0, succeeded: 200 });
  expect(await first.lanes()).toMatchObject([{ key: 'k1', ready: 0, scheduled: 0, running: 0, head: '' }]);
});
