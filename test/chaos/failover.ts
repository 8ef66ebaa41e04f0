// Redis behind Sentinel. Its replication is asynchronous, so a failover may undo writes that were acknowledged.
import { setTimeout as sleep } from 'node:timers/promises';
import { command, startSentinel } from '../stores/redis/server.ts';

const LAG = 250;

async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition().catch(() => false)); await sleep(100)) {
    if (Date.now() > deadline) throw new Error('Sentinel did not finish the failover within a minute.');
  }
}

export async function startFailoverTarget(lagging) {
  const { url, options, stop, ...servers } = await startSentinel({ durable: true });
  const { name, nodes } = options.redis.sentinel;
  const ask = (...words) => command(nodes[0].port, 'SENTINEL', ...words);
  let { master, replica } = servers;

  async function failOver() {
    if (lagging) {
      // With a wrong password the replica cannot connect again, so it misses what the master still takes.
      await command(replica.port, 'CONFIG', 'SET', 'masterauth', 'wrong');
      await command(master.port, 'CLIENT', 'KILL', 'TYPE', 'replica');
      await sleep(LAG);
    }
    await master.kill();
    await command(replica.port, 'CONFIG', 'SET', 'masterauth', '');
    await until(async () => Number((await ask('GET-MASTER-ADDR-BY-NAME', name))[1]) === replica.port);
    [master, replica] = [replica, master];
    await replica.restart();
    await until(() => command(master.port, 'CONFIG', 'SET', 'repl-diskless-sync-delay', 0));
    await until(() => command(replica.port, 'REPLICAOF', '127.0.0.1', master.port));
    await until(async () => (await command(replica.port, 'INFO')).includes('master_link_status:up'));
    await until(async () => /flags,slave,.*master-link-status,ok/.test(`${await ask('REPLICAS', name)}`));
  }

  const fault = lagging ? `master killed, its replica ${LAG} ms behind` : 'master killed';
  return { url, options, ports: [], stop, faults: { [fault]: failOver }, only: [fault], lossy: true };
}
