import { Cluster } from 'ioredis';
import type { Finding } from '../contract.ts';
import type { Link } from './link.ts';

/** What one master says of itself. Hosted services often refuse CONFIG, so all but `appendfsync` comes from INFO. */
export type Report = Partial<Record<string, string>>;

export function reports(link: Link): Promise<Report[]> {
  return link.ask((driver) =>
    Promise.all(
      (driver instanceof Cluster ? driver.nodes('master') : [driver]).map(async (node) => {
        const info = Object.fromEntries(
          [...(await node.info()).matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]),
        );
        const setting = await node.config('GET', 'appendfsync').catch(() => undefined);
        return { ...info, appendfsync: Array.isArray(setting) ? setting[1] : undefined };
      }),
    ),
  );
}

export function eviction({ maxmemory_policy: policy }: Report): Finding {
  if (policy === 'noeviction') return { check: 'eviction', level: 'ok', message: 'Redis evicts no keys.' };
  const message = `Redis's maxmemory-policy is ${policy ?? 'not shown'}, so it may delete jobs without a word when memory is full.`;
  return { check: 'eviction', level: 'danger', message, fix: 'Set maxmemory-policy to noeviction.' };
}

function durability({ aof_enabled, appendfsync }: Report): Finding {
  const check = 'durability';
  const fix = 'Set appendonly to yes and appendfsync to always.';
  if (aof_enabled !== '1')
    return { check, level: 'danger', message: 'A crash of Redis loses every write since its last snapshot.', fix };
  if (appendfsync === 'always') return { check, level: 'ok', message: 'Every write is synced to disk.' };
  return {
    check,
    level: 'warning',
    message: `appendfsync is ${appendfsync ?? 'not shown'}, so power loss can take the latest writes.`,
    fix,
  };
}

function replicas({ connected_slaves: count = '0' }: Report): Finding {
  if (count === '0')
    return {
      check: 'replicas',
      level: 'ok',
      message: 'There is no replica, so the queue is down while this server is.',
    };
  const message = 'Replication is asynchronous, so a failover can lose acknowledged jobs.';
  return {
    check: 'replicas',
    level: 'warning',
    message,
    fix: 'Set min-replicas-to-write and min-replicas-max-lag to bound the loss.',
  };
}

export async function diagnose(link: Link): Promise<Finding[]> {
  const findings = (await reports(link)).flatMap((report): Finding[] => [
    { check: 'version', level: 'ok', message: `Redis ${report.redis_version}.` },
    durability(report),
    eviction(report),
    replicas(report),
  ]);
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}
