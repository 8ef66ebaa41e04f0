// Each fault does its harm, waits, and mends it. A round has one of each table, at the same time.
import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE } from './script.ts';

const HOUR = 3_600_000;

/** From well within a lease to well past it. */
const outage = ({ random }) => sleep(random.between(0.3 * LEASE, 1.8 * LEASE));

/** Has the worker signal itself while a handler runs. If no job comes its way, it gets the signal anyway. */
async function midRun(worker, signal) {
  worker.tell({ arm: signal });
  await worker.hears('striking', AbortSignal.timeout(2 * LEASE)).catch(() => {
    worker.tell({ arm: undefined });
    worker.signal(signal);
  });
}

export const WORKER_FAULTS = {
  async 'worker killed'({ worker }) {
    await worker.kill();
    await worker.start();
  },
  async 'worker killed in a handler'({ worker }) {
    await Promise.all([worker.doom(), midRun(worker, 'SIGKILL')]);
    await worker.start();
  },
  async 'worker frozen'(stage) {
    stage.worker.signal('SIGSTOP');
    await outage(stage);
    stage.worker.signal('SIGCONT');
  },
  async 'worker frozen in a handler, past its lease'({ worker }) {
    await midRun(worker, 'SIGSTOP');
    await sleep(2.2 * LEASE);
    worker.signal('SIGCONT');
  },
  async 'worker stopped with no grace'({ worker }) {
    await Promise.all([worker.doom(), midRun(worker, 'SIGTERM')]);
    await worker.start();
  },
  async 'worker with a clock an hour off'({ worker, random }) {
    await worker.kill();
    await worker.start({ skew: random.pick([HOUR, -HOUR]) });
  },
};

/** Hits every process, or one producer and one worker. */
function network(harm, mend) {
  return async (stage) => {
    const { random, producers, workers } = stage;
    const victims = random.below(2) ? [...producers, ...workers] : [random.pick(producers), random.pick(workers)];
    const proxies = victims.flatMap((member) => member.proxies);
    proxies.forEach(harm);
    await outage(stage);
    proxies.forEach(mend);
  };
}

const NETWORK_FAULTS = {
  'connections cut': network(
    (proxy) => proxy.refuse(),
    (proxy) => proxy.heal(),
  ),
  'connections stalled': network(
    (proxy) => proxy.stall(),
    (proxy) => proxy.heal(),
  ),
  'replies lost': network(
    (proxy) => proxy.loseReplies(),
    (proxy) => proxy.cut(),
  ),
};

export function surroundingFaults(target) {
  const own = Object.entries(target.faults).map(([name, fault]) => [name, (stage) => fault(() => outage(stage))]);
  return {
    ...(target.ports.length > 0 && NETWORK_FAULTS),
    ...Object.fromEntries(own),
    async 'receiver down'(stage) {
      await stage.receiver.down();
      await outage(stage);
      await stage.receiver.up();
    },
  };
}

/** Goes through the names in a shuffled order, again and again, so that even a short run has every kind. */
export function* dealt(names, random) {
  while (names.length > 0) {
    const deck = [...names];
    while (deck.length > 0) yield deck.splice(random.below(deck.length), 1)[0];
  }
}
