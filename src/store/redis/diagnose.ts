import type { Redis } from 'ioredis';
import { VerdictqError } from '../../model/errors.ts';
import type { Finding, Space } from '../contract.ts';
import type { Opening } from '../opening.ts';
import { mastersOf } from './address.ts';
import { isDenied } from './errors.ts';
import type { Link } from './link.ts';

/** What one master says of itself. Hosted services often refuse CONFIG, so all but `appendfsync` comes from INFO. */
type Report = Partial<Record<string, string>>;

/** A master that refuses this user INFO gives none. */
async function reports(link: Link, more: (node: Redis) => Promise<Report> = async () => ({})): Promise<Report[]> {
  const read = async (node: Redis): Promise<Report[]> => {
    const info = await node.info().catch((error) => (isDenied(error) ? undefined : Promise.reject(error)));
    if (info === undefined) return [];
    const fields = [...info.matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]);
    return [{ ...Object.fromEntries(fields), ...(await more(node)) }];
  };
  return (await link.ask((driver) => Promise.all(mastersOf(driver).map(read)))).flat();
}

async function syncSetting(node: Redis): Promise<Report> {
  const setting = await node.config('GET', 'appendfsync').catch(() => undefined);
  return { appendfsync: Array.isArray(setting) ? setting[1] : undefined };
}

const UNSEEN: Finding = {
  check: 'settings',
  level: 'warning',
  message: 'This user may not run INFO, so durability, eviction and free memory cannot be checked.',
  fix: 'Allow it +info, or see for yourself that maxmemory-policy is noeviction, appendonly is yes and appendfsync is always.',
};

function eviction({ maxmemory_policy: policy }: Report): Finding {
  const check = 'eviction';
  if (policy === 'noeviction') return { check, level: 'ok', message: 'Redis evicts no keys.' };
  if (policy?.startsWith('volatile-'))
    return {
      check,
      level: 'ok',
      message: `With ${policy}, Redis evicts only keys that expire, and none of verdictq's do.`,
    };
  const message = `Redis's maxmemory-policy is ${policy ?? 'not shown'}, so it may delete jobs without a word when memory is full.`;
  return { check, level: 'danger', message, fix: 'Set maxmemory-policy to noeviction.' };
}

async function wakeUps(link: Link, channel: string): Promise<Finding[]> {
  const denied = await link.ask((driver) => driver.publish(channel, '').then(() => false, isDenied));
  const message = 'This user may not publish, so workers find its jobs only when they poll.';
  return denied
    ? [{ check: 'wake-ups', level: 'warning', message, fix: 'Allow it +@pubsub and the channels &verdictq:*.' }]
    : [];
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
    fix: appendfsync ? fix : 'Run doctor as a user who may CONFIG GET, or check by hand that appendfsync is always.',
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

/** Refuses a server that is too old, and warns of one that may evict jobs. */
export async function checkServer(link: Link, opening: Opening): Promise<void> {
  const masters = await reports(link);
  const old = masters.find(({ redis_version = '7' }) => Number.parseInt(redis_version, 10) < 7);
  if (old)
    throw new VerdictqError(
      'UNSUPPORTED',
      `This is Redis ${old.redis_version}, and verdictq needs 7.0 or later. Upgrade it.`,
    );

  const danger = masters.map(eviction).find(({ level }) => level !== 'ok');
  // Jobs can vanish, so this is said even to a program that gave no logger.
  if (danger && opening.logger) opening.logger.warn({ check: danger.check }, `${danger.message} ${danger.fix}`);
  else if (danger) process.emitWarning(`${danger.message} ${danger.fix}`, 'VerdictqWarning');
}

/** The fullest master, counted as Redis does when it decides to refuse a write. */
export async function space(link: Link): Promise<Space | undefined> {
  return (await reports(link))
    .map(({ used_memory, mem_not_counted_for_evict = '0', maxmemory }) => ({
      what: `Redis's memory`,
      used: Number(used_memory) - Number(mem_not_counted_for_evict),
      limit: Number(maxmemory),
      fix: 'Raise maxmemory, shorten keep, or let workers drain the queues.',
    }))
    .filter(({ limit }) => limit > 0)
    .sort((one, other) => other.used / other.limit - one.used / one.limit)[0];
}

export async function diagnose(link: Link, channel: string): Promise<Finding[]> {
  const masters = await reports(link, syncSetting);
  const findings = masters.flatMap((report): Finding[] => [
    { check: 'version', level: 'ok', message: `Redis ${report.redis_version}.` },
    durability(report),
    eviction(report),
    replicas(report),
  ]);
  if (masters.length === 0) findings.push(UNSEEN);
  findings.push(...(await wakeUps(link, channel)));
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}
