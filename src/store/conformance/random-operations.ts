import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_LIMITS } from '../../model/gate.ts';
import { isFinal, isWaiting } from '../../model/job.ts';
import { CANCELLABLE } from '../../model/moves.ts';
import { drive, failure, HOUR, idsOf, QUEUE } from './fixture.ts';
import { Reference } from './reference.ts';

const among = fc.constantFrom;
const mostly = (usual, ...others) => fc.oneof({ arbitrary: fc.constant(usual), weight: 3 }, among(...others));
const lane = { tenant: mostly('', 't'), key: among('', 'a', 'b') };
const limits = fc.oneof(
  fc.constant({}),
  fc.record({ maxRunning: among(1, 2) }),
  fc.constant({ ordered: true }),
  fc.record({ rateLimit: among(4, 12), ratePer: fc.constant(HOUR) }),
  fc.record({ maxStrikes: among(2, 3), cooldown: fc.constant(HOUR) }),
);
const job = fc.record({
  ...lane,
  priority: mostly(0, -1, 1),
  delay: mostly(0, 0, HOUR),
  unique: mostly('', 'u', 'v'),
  idempotencyKey: mostly('', '', 'i'),
  bundle: mostly('', 'x', 'y'),
});
const NO_FAILURE = { kind: '', code: '', fingerprint: '', message: '', failedAt: 0 };
const operation = fc.oneof(
  { weight: 4, arbitrary: fc.record({ add: fc.array(job, { minLength: 1, maxLength: 4 }) }) },
  { weight: 5, arbitrary: fc.record({ claim: among(1, 1, 2, 5) }) },
  {
    weight: 6,
    arbitrary: fc.record({
      settle: fc.nat(),
      to: among('succeeded', 'dead', 'parked', 'scheduled', 'ready', null),
      strikes: among('add', 'add', 'clear', undefined),
      hold: fc.nat(20).map((n) => n === 7),
    }),
  },
  { weight: 3, arbitrary: fc.record({ move: fc.nat(), remove: mostly(false, true), revive: among(true, false) }) },
  { weight: 1, arbitrary: fc.record({ perLane: limits, maxRunning: mostly(0, 2, 4) }) },
  {
    weight: 1,
    arbitrary: fc.record({ lane: fc.record(lane), paused: mostly(false, true), override: fc.option(limits) }),
  },
);

export function randomOperations(fresh) {
  test.each([1, 2, 3, 4, 5, 6, 7, 8, 9])('agrees with the reference model (seed %i)', async (seed) => {
    const first = await fresh();
    const clients = [first, drive(await first.open())];
    const model = new Reference();
    await first.control({
      perLane: [{}, { ordered: true }, { maxRunning: 1 }, { maxStrikes: 3, cooldown: HOUR }][seed % 4],
    });
    model.perLane = (await first.store.getControl(QUEUE)).perLane;

    for (const [step, next] of fc.sample(operation, { seed, numRuns: 150 }).entries()) {
      const where = `step ${step}: ${JSON.stringify(next)}`;
      await perform(next, clients[step % 2], model, where);
      const { store, count, lanes, survey } = clients[(step + 1) % 2];
      expect(await count(), where).toEqual(model.count());
      if (step % 5 > 0) continue;
      expect(await count({ tenant: 't' }), where).toEqual(model.count('t'));
      expect(await lanes(), where).toMatchObject(model.backlog(store.now()));
      const failures = (await survey()).failures.map(({ fingerprint, count }) => [fingerprint, count]);
      expect(Object.fromEntries(failures), where).toEqual(model.failures());
    }
    const stored = await first.store.list(QUEUE, {}, { limit: 1000 });
    expect(stored).toMatchObject([...model.jobs.values()].map(({ id, state, bundleId }) => ({ id, state, bundleId })));
  });
}

async function perform(next, client, model, where) {
  const { store } = client;
  const all = [...model.jobs.values()];
  const pick = (jobs, n) => jobs[n % jobs.length];
  const write = async (jobs, to, effect) => {
    const changes = (await store.get(QUEUE, idsOf(jobs))).map((job) => client.change(job, to, effect));
    const written = (await store.write(QUEUE, changes)).map((version) =>
      typeof version === 'number' ? 'written' : version,
    );
    expect(written, where).toEqual(changes.map((change) => model.write(change, store.now())));
  };

  if ('add' in next) {
    const jobs = next.add.map(client.draft);
    expect(await store.add(QUEUE, jobs), where).toEqual(jobs.map((job) => model.add(job)));
  } else if ('claim' in next) {
    // With bundles across lanes, the outcome of a larger claim would depend on the order of turns.
    const limit = all.some((job) => job.bundle && isWaiting(job.state)) ? 1 : next.claim;
    await checkClaim(await client.claim(limit), limit, client, model, where);
  } else if ('settle' in next) {
    const job = pick(
      all.filter(({ state }) => state === 'running'),
      next.settle,
    );
    if (!job) return;
    const members = job.bundleId
      ? all.filter(({ bundleId, state }) => bundleId === job.bundleId && state === 'running')
      : [job];
    const failed = next.to === 'succeeded' ? NO_FAILURE : failure(`${next.to}`, store.now());
    const to = next.to && { state: next.to, runAt: store.now() + (next.to === 'scheduled' ? HOUR : 0), ...failed };
    await write(members, to, { strikes: next.strikes, holdUntil: next.hold ? store.now() + HOUR : undefined });
  } else if ('move' in next) {
    const job = pick(
      all.filter(({ state }) => state !== 'running'),
      next.move,
    );
    if (!job) return;
    const revives = CANCELLABLE.includes(job.state) ? isFinal(job.state) && next.revive : true;
    const to = revives ? { state: 'ready' } : { state: 'cancelled', ...NO_FAILURE };
    await write([job], next.remove ? null : { ...to, runAt: store.now() });
  } else if ('perLane' in next) {
    await client.control({ perLane: next.perLane, limits: { maxRunning: next.maxRunning } });
    Object.assign(model, {
      perLane: { ...NO_LIMITS, ...next.perLane },
      limits: { ...NO_LIMITS, maxRunning: next.maxRunning },
    });
  } else {
    const override = next.override && Object.keys(next.override).length > 0 ? { ...next.override } : null;
    await store.setLane(QUEUE, next.lane, { paused: next.paused, override });
    Object.assign(model.laneOf(next.lane), { paused: next.paused, override: override ?? undefined });
  }
}

/** Every run must be one that the model offers, and a claim may stop short only when it offers none. */
async function checkClaim(jobs, limit, client, model, where) {
  const now = client.store.now();
  const left = new Set(idsOf(jobs));
  const permits = new Map((await client.lanes()).map((lane) => [model.laneOf(lane), lane]));
  let runs = 0;
  while (left.size > 0) {
    const leader = model.offers(now).find((offer) => {
      const lane = model.laneOf(offer);
      // Several members of a bundle may be on offer. In an ordered lane, the head tells which one led.
      const { running = 0, head } = permits.get(lane) ?? {};
      return left.has(offer.id) && running > lane.running && (!head || head === offer.id);
    });
    expect(leader, `${where} gave out ${[...left]}`).toBeDefined();
    for (const id of model.start(leader, now)) expect(left.delete(id), where).toBe(true);
    runs += 1;
  }
  expect(runs, where).toBeLessThanOrEqual(limit);
  if (runs < limit) expect(model.offers(now), where).toEqual([]);
}
