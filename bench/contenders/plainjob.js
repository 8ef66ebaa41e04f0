export const finished = ['kept'];

const logger = { error: console.error, warn() {}, info() {}, debug() {} };

export async function open({ url }) {
  // The root package's build of SQLite. plainjob sets WAL and synchronous=NORMAL, as verdictq does.
  const { default: Database } = await import('better-sqlite3');
  const { better, defineQueue, defineWorker, JobStatus } = await import('plainjob');
  const queue = defineQueue({ connection: better(new Database(url.slice('sqlite:'.length))), logger });
  const count = (status) => queue.countJobs({ type: 'jobs', status });
  let worker;
  let working;
  return {
    add: (data) => queue.add('jobs', data),
    addMany: (all) => queue.addMany('jobs', all),
    // Its calls are synchronous, so with this handler more workers add only polling. It polls as often as verdictq.
    work(handler) {
      worker = defineWorker('jobs', async (job) => handler(JSON.parse(job.data)), { queue, logger, pollIntervall: 10 });
      working = worker.start();
    },
    waiting: () => count(JobStatus.Pending),
    unfinished: () => count(JobStatus.Pending) + count(JobStatus.Processing),
    succeeded: () => count(JobStatus.Done),
    async close() {
      await Promise.all([worker?.stop(), working]);
      queue.close();
    },
  };
}
