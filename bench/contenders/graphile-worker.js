export const finished = ['dropped'];

export async function open({ url }) {
  const { Logger, makeWorkerUtils, run } = await import('graphile-worker');
  const logger = new Logger(() => (level, message) => level === 'error' && console.error(message));
  const utils = await makeWorkerUtils({ connectionString: url, logger });
  await utils.migrate();
  const sql = (text) => utils.withPgClient((client) => client.query(text));
  const count = async () => Number((await sql('select count(*) from graphile_worker._private_jobs')).rows[0].count);
  let runner;
  return {
    add: (data) => utils.addJob('job', data),
    addMany: (all) => utils.addJobs(all.map((payload) => ({ identifier: 'job', payload }))),
    // With stale statistics its claim picks a plan that is several times slower.
    filled: () => sql('analyze graphile_worker._private_jobs'),
    async work(handler, concurrentJobs) {
      const batching = { localQueue: { size: concurrentJobs + 1 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
      runner = await run({
        logger,
        noHandleSignals: true,
        taskList: { job: async (payload) => handler(payload) },
        preset: { worker: { connectionString: url, concurrentJobs, ...batching } },
      });
    },
    waiting: count,
    unfinished: count,
    async close() {
      await runner?.stop();
      await utils.release();
    },
  };
}
