export const finished = ['kept'];

export async function open({ url, namespace }) {
  const { Queue, Worker } = await import('bullmq');
  const { hostname, port } = new URL(url);
  const connection = { host: hostname, port: Number(port), maxRetriesPerRequest: null };
  const queue = new Queue(namespace, { connection });
  await queue.waitUntilReady();
  let worker;
  return {
    add: (data) => queue.add('job', data),
    addMany: (all) => queue.addBulk(all.map((data) => ({ name: 'job', data }))),
    work(handler, concurrency) {
      worker = new Worker(namespace, async (job) => handler(job.data), { connection, concurrency });
      return worker.waitUntilReady();
    },
    waiting: () => queue.getWaitingCount(),
    unfinished: () => queue.getJobCountByTypes('waiting', 'active'),
    succeeded: () => queue.getCompletedCount(),
    async close() {
      await worker?.close();
      await queue.close();
    },
  };
}
