// Conducts one run: sets the stage, adds the load in slices with faults in each, lets it drain, and gathers evidence.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { webhooks } from '../../src/delivery/webhooks/index.ts';
import { connect } from '../../src/index.ts';
import { check } from './checker.ts';
import { dealt, surroundingFaults, WORKER_FAULTS } from './faults.ts';
import { openMember } from './fleet.ts';
import { openLedger, readLedgers } from './ledger.ts';
import { weighLosses } from './losses.ts';
import { startReceiver } from './receiver.ts';
import { ENDPOINT_LIMIT, LANE_LIMITS, LEASE, PRODUCERS, QUEUES, randomFrom } from './script.ts';
import { awaitRest, readStore } from './store-view.ts';
import { summarise } from './summary.ts';
import { TARGETS } from './targets.ts';

const NAMESPACE = 'chaos';
const WORKERS = 3;
const SLICE = 1.5 * LEASE;

/**
 * `only` limits the kinds of fault. `patience` is how long the store may make no progress after the last one.
 * If the checker objects and nothing was sabotaged, the evidence is left in `folder`.
 */
export async function runChaos(given) {
  const { store, seed, jobs, sabotage, patience = 30_000 } = given;
  const folder = mkdtempSync(join(tmpdir(), 'verdictq-chaos-'));
  const ledger = openLedger(folder, 'conductor');
  const undo = [() => ledger.close()];
  let view;
  let cancelsUndone;
  try {
    const target = await TARGETS[store](NAMESPACE);
    undo.push(() => target.stop());
    const receiver = await startReceiver({ seed, ledger });
    undo.push(() => receiver.down());
    const encryptionKey = randomBytes(32).toString('base64');
    const inspect = async (work) => {
      const client = await connect(target.url, { namespace: NAMESPACE, timeout: patience + 5000, ...target.options });
      return work(client).finally(() => client.close());
    };
    await inspect((client) => prepare(client, receiver, encryptionKey));

    const settings = { folder, seed, sabotage, encryptionKey, namespace: NAMESPACE, storeOptions: target.options };
    const members = (program, count, more) =>
      Promise.all(
        Array.from({ length: count }, async (_, share) => {
          const own = {
            program: `${program}.ts`,
            name: `${program}${share}`,
            settings: { ...settings, ...more, share },
          };
          const member = await openMember({ ...own, target, ledger });
          undo.push(() => member.close());
          await member.start();
          return member;
        }),
      );
    const [producers, workers] = await Promise.all([
      // A short timeout, so that some adds end with their outcome unknown.
      members('producer', PRODUCERS, { timeout: LEASE }),
      members('worker', WORKERS),
    ]);

    await storm({ only: target.only, ...given }, { target, receiver, producers, workers, ledger });
    view = await inspect(async (client) => {
      // A job whose cancel was undone would hang again and again.
      if (target.lossy) cancelsUndone = (await client.queue(QUEUES.job).cancel({ group: 'to cancel' })).count;
      await awaitRest(client, patience);
      return readStore(client);
    });
  } finally {
    for (const step of undo.reverse()) await step();
  }

  const evidence = { seed, count: jobs, entries: readLedgers(folder), ...view };
  const found = check(evidence);
  const { objections, losses } =
    cancelsUndone === undefined ? { objections: found, losses: {} } : weighLosses(found, evidence, cancelsUndone);
  const kept = objections.length > 0 && !sabotage;
  if (kept) writeFileSync(join(folder, 'store.json'), JSON.stringify(view));
  else rmSync(folder, { recursive: true });
  return { objections, folder: kept ? folder : undefined, ...summarise(evidence), losses };
}

async function prepare(client, receiver, encryptionKey) {
  for (const [key, limits] of Object.entries(LANE_LIMITS)) await client.queue(QUEUES.job).lane(key).override(limits);
  const { endpoints } = webhooks(client, { encryptionKey, allow: ['127.0.0.1/32'] });
  for (const name of ['first', 'second', 'disabled']) {
    const { id, secret } = await endpoints.create({
      url: `${receiver.url}/${name}`,
      events: [`to.${name}`],
      maxRunning: ENDPOINT_LIMIT,
      breaker: { failures: 20, cooldown: 100 },
    });
    receiver.secrets.set(`/${name}`, secret);
    if (name === 'disabled') await endpoints.disable(id);
  }
}

async function storm({ seed, jobs, faults, only, progress }, stage) {
  const { target, producers, workers, ledger } = stage;
  const tracks = [WORKER_FAULTS, surroundingFaults(target)]
    .map((table) => ({ table, names: Object.keys(table).filter((name) => only?.includes(name) ?? true) }))
    .filter(({ names }) => names.length > 0)
    .map(({ table, names }, at) => ({ table, deck: dealt(names, randomFrom(seed, 'deck', at)) }));
  const rounds = Math.ceil(faults / Math.max(1, tracks.length));

  for (let round = 0; round < rounds; round += 1) {
    const [from, to] = [round, round + 1].map((edge) => Math.round((jobs * edge) / rounds));
    const adding = producers.map((producer) => {
      producer.tell({ from, to, over: SLICE });
      return producer.hears('added');
    });
    const names = tracks.map(({ deck }) => deck.next().value);
    const harming = tracks.map(async ({ table }, at) => {
      const random = randomFrom(seed, 'fault', round, at);
      await sleep(random.between(0.1 * SLICE, 0.6 * SLICE));
      ledger.write('fault', { name: names[at] });
      await table[names[at]]({ ...stage, random, worker: random.pick(workers) });
      ledger.write('mended', { name: names[at] });
    });
    // Every fault is mended before a failure ends the run, or it could restart a server that was just stopped.
    const outcomes = await Promise.race([
      Promise.allSettled([...adding, ...harming]),
      sleep(90_000, [{ reason: new Error(`Round ${round + 1} (${names}) did not end within 90 s.`) }], { ref: false }),
    ]);
    for (const { reason } of outcomes) if (reason) throw reason;
    progress?.(`Round ${round + 1} of ${rounds}: ${names.join(' + ')}`);
  }
}
