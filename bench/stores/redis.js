import * as beeQueue from '../contenders/bee-queue.js';
import * as bullmq from '../contenders/bullmq.js';
import * as verdictq from '../contenders/verdictq.js';

export const contenders = { verdictq, bullmq, 'bee-queue': beeQueue };

export async function describe(url) {
  const { Redis } = await import('ioredis');
  const redis = new Redis(url);
  const [, version] = /redis_version:(\S+)/.exec(await redis.info('server'));
  const setting = async (name) => `${name} '${Object.values(await redis.config('GET', name)).at(-1)}'`;
  const settings = await Promise.all(['appendonly', 'appendfsync', 'save'].map(setting));
  redis.disconnect();
  return `Redis ${version}, ${settings.join(', ')}`;
}
