export const finished = ['kept', 'dropped'];

export async function open({ url, namespace, finished }) {
  const { connect } = await import('../../dist/index.js');
  const client = await connect(url, { namespace });
  const queue = client.queue('jobs', finished === 'dropped' ? { keep: { succeeded: 0 } } : {});
  return {
    add: (data) => queue.add(data),
    addMany: (all) => queue.addMany(all.map((data) => ({ data }))),
    work: (handler, concurrency) => queue.work(async (job) => handler(job.data), { concurrency }),
    waiting: async () => (await queue.counts()).ready,
    async unfinished() {
      const { scheduled, ready, running } = await queue.counts();
      return scheduled + ready + running;
    },
    succeeded: async () => (await queue.counts()).succeeded,
    close: () => client.close(),
  };
}
