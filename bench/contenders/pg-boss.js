export const finished = ['kept'];

export async function open({ url, listening }) {
  const { PgBoss } = await import('pg-boss');
  const boss = new PgBoss({ connectionString: url, useListenNotify: true });
  boss.on('error', console.error);
  await boss.start();
  // NOTIFY slows its adds, so it is on only where a worker waits for them.
  await boss.createQueue('jobs', { notify: Boolean(listening) });
  const sql = (text) => boss.getDb().executeSql(text);
  const count = async (where) => Number((await sql(`select count(*) from pgboss.job where ${where}`)).rows[0].count);
  return {
    add: (data) => boss.send('jobs', data),
    addMany: (all) =>
      boss.insert(
        'jobs',
        all.map((data) => ({ data })),
      ),
    filled: () => sql('analyze pgboss.job'),
    work: (handler, batchSize) =>
      boss.work('jobs', { batchSize, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 }, (jobs) =>
        Promise.all(jobs.map(async (job) => handler(job.data))).then(() => {}),
      ),
    waiting: () => count(`state = 'created'`),
    unfinished: () => count(`state < 'completed'`),
    succeeded: () => count(`state = 'completed'`),
    close: () => boss.stop(),
  };
}
