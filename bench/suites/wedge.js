// 236 jobs that always fail, ahead of 1,390 healthy ones, with 60 slots. Every failure is retried on both
// sides, so this shows what a sleeping job holds, and not the gain from calling a failure permanent.
import { jetstreamManager } from '@nats-io/jetstream';
import { connect as connectNats } from '@nats-io/transport-node';
import { range, rollCall } from '../load.js';

const POISON = 236;
const HEALTHY = 1390;
const SLOTS = 60;
/** 30 s, 2 min, 10 min and 10 min, as multiples of the first. */
const BACKOFF = [1, 4, 20, 20];

const jobs = [...range(0, POISON).map(() => ({ poison: true })), ...range(0, HEALTHY).map((n) => ({ n }))];

const sides = {
  async verdictq({ url, namespace }, delays, mark) {
    const { connect } = await import('../../dist/index.js');
    const client = await connect(url, { namespace });
    const queue = client.queue('jobs', { backoff: delays, jitter: 0, maxAttempts: 5, maxRunning: SLOTS });
    await queue.addMany(jobs.map((data) => ({ data })));
    const handler = async ({ data }) => {
      if (data.poison) throw new Error('Region hostname not configured');
      mark(data);
    };
    return { work: () => queue.work(handler, { concurrency: SLOTS }), close: () => client.close() };
  },

  async jetstream({ open }, delays, mark) {
    const queue = await open({ consumer: { max_ack_pending: SLOTS, max_deliver: 5 } });
    await queue.addMany(jobs);
    const handler = (data, message) => {
      if (!data.poison) return mark(data);
      const delay = delays[message.info.deliveryCount - 1];
      if (delay === undefined) message.term();
      else message.nak(delay);
      throw new Error('Region hostname not configured');
    };
    return { work: () => queue.work(handler, SLOTS), close: queue.close };
  },
};

/** The pending acks of every consumer on the server, as the server counts them. */
async function pendingAcks({ streams, consumers }) {
  let pending = 0;
  for await (const stream of streams.names()) {
    for await (const consumer of consumers.list(stream)) pending += consumer.num_ack_pending;
  }
  return pending;
}

export const workloads = {
  wedge: {
    // `seconds` is the first delay, so the default runs a hundred times as fast as the real thing.
    sizes: { seconds: 0.3 },
    ownRounds: true,
    contenders: (store) => (store === 'nats' ? Object.keys(sides) : []),
    async run(trial) {
      const delays = BACKOFF.map((times) => Math.round(times * trial.seconds * 1000));
      const { mark, all } = rollCall(HEALTHY);
      const side = await sides[trial.contender](trial, delays, mark);
      const observer = await connectNats({ servers: trial.url });
      const manager = await jetstreamManager(observer);
      const looks = [];
      const looking = setInterval(() => looks.push(pendingAcks(manager)), 50);
      const took = await trial.timed(() => Promise.all([side.work(), all]));
      clearInterval(looking);
      const most = Math.max(await pendingAcks(manager), ...(await Promise.all(looks)));
      await trial.record({ value: took, unit: 's', notes: { 'most pending acks': most } });
      await Promise.all([side.close(), observer.close()]);
    },
  },
};
