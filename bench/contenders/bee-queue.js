export const finished = ['kept'];

export async function open({ url, namespace }) {
  const { default: Queue } = await import('bee-queue');
  // Events and the cache of job objects cost time, and no workload needs them.
  const queue = new Queue(namespace, { redis: { url }, getEvents: false, sendEvents: false, storeJobs: false });
  await queue.ready();
  return {
    add: (data) => queue.createJob(data).save(),
    addMany: (all) => queue.saveAll(all.map((data) => queue.createJob(data))),
    work: (handler, concurrency) => queue.process(concurrency, async (job) => handler(job.data)),
    waiting: async () => (await queue.checkHealth()).waiting,
    async unfinished() {
      const { waiting, active } = await queue.checkHealth();
      return waiting + active;
    },
    succeeded: async () => (await queue.checkHealth()).succeeded,
    close: () => queue.close(),
  };
}
