// The outbox beside a loop that signs and posts the same events to the same receiver, and stores nothing.
import { deepEqual, equal } from 'node:assert/strict';
import { fork } from 'node:child_process';
import { createHmac, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Pool } from 'undici';
import { CONCURRENCY, fill, payload, range } from '../load.js';

const TYPE = 'invoice.paid';
const WARM_UP = 0.2;

/** Each gives `prepare(count)`, which is not timed, `deliver()` and `close(total)`. */
const senders = {
  async verdictq({ receiver, secret, url, namespace, endpoints, concurrency }) {
    const { connect } = await import('../../dist/index.js');
    const { webhooks } = await import('../../dist/delivery/webhooks/index.js');
    const client = await connect(url, { namespace });
    const hooks = webhooks(client, {
      encryptionKey: randomBytes(32).toString('base64'),
      allow: ['127.0.0.1'],
      // One endpoint may use every connection, as the loop does.
      perLane: endpoints === 1 ? { maxRunning: concurrency } : {},
    });
    for (const n of range(0, endpoints)) await hooks.endpoints.create({ url: receiver, secret, tenant: `t${n}` });
    const publish = (n) => hooks.publish({ type: TYPE, data: payload(n), tenant: `t${n % endpoints}` });
    return {
      prepare: (count) => fill(count, (numbers) => Promise.all(numbers.map(publish))),
      async deliver() {
        const worker = await hooks.work({ concurrency });
        await worker.idle();
        await worker.stop();
      },
      async close(total) {
        equal((await hooks.deliveries.counts()).succeeded, total, 'Not every outcome was stored.');
        await client.close();
      },
    };
  },

  async undici({ receiver, secret, concurrency }) {
    const pool = new Pool(receiver, { connections: concurrency });
    const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
    let made = 0;
    let events = [];
    const loop = async () => {
      for (let event = events.pop(); event; event = events.pop()) {
        const { id, body } = event;
        const timestamp = String(Math.floor(Date.now() / 1000));
        const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
        const headers = {
          'content-type': 'application/json',
          'webhook-id': id,
          'webhook-timestamp': timestamp,
          'webhook-signature': `v1,${signature}`,
        };
        const response = await pool.request({ path: '/', method: 'POST', headers, body });
        await response.body.dump();
      }
    };
    return {
      prepare(count) {
        const body = (n) => JSON.stringify({ type: TYPE, timestamp: new Date(), data: payload(n) });
        events = range(made, count).map((n) => ({ id: `msg_${n}`, body: body(n) }));
        made += count;
      },
      deliver: () => Promise.all(range(0, concurrency).map(loop)),
      close: () => pool.close(),
    };
  },
};

/** Both contenders get the same concurrency. */
function delivering(endpoints, concurrency = CONCURRENCY) {
  return {
    sizes: { jobs: 50_000 },
    contenders: () => Object.keys(senders),
    async run({ contender, url, namespace, jobs, timed, record }) {
      const secret = `whsec_${randomBytes(32).toString('base64')}`;
      const child = fork(new URL('../webhook-receiver.js', import.meta.url), [secret], { execArgv: [] });
      const [{ url: receiver }] = await once(child, 'message');
      const sender = await senders[contender]({ receiver, secret, url, namespace, endpoints, concurrency });
      const warmUp = Math.ceil(jobs * WARM_UP);
      await sender.prepare(warmUp);
      await sender.deliver();
      await sender.prepare(jobs);
      const took = await timed(() => sender.deliver());

      const total = warmUp + jobs;
      child.send('report');
      const [report] = await once(child, 'message');
      deepEqual(report, { requests: total, distinct: total, forged: 0 }, 'Not every event arrived once, signed.');
      await sender.close(total);
      await record({ value: jobs / took, unit: 'requests/s' });
      child.disconnect();
    },
  };
}

export const workloads = {
  webhooks: delivering(1),
  'webhooks-100-endpoints': delivering(100),
  'webhooks-500-at-once': delivering(1, 500),
};
