import type { FailureTally, Survey } from '../contract.ts';
import type { QueueKeys } from './queue-keys.ts';
import { FAR } from './wire.ts';

type Group = [fingerprint: string, count: number, neverTried: number, firstSeen: number, id: string, status: string];

export async function survey(
  queue: QueueKeys,
  { tenant, since, limit }: { tenant?: string; since?: number; limit: number },
): Promise<Survey> {
  await queue.promoteDue();
  const [oldest, groups] = await queue.run<[number, Group[]]>('survey', [
    tenant === undefined ? '' : `:${tenant}`,
    since ?? '-inf',
    limit,
  ]);
  const failures = groups.map(([fingerprint, count, neverTried, firstSeen, id, status]): FailureTally => {
    const { kind, code = '', message = '', failedAt = 0 } = JSON.parse(status);
    return { fingerprint, count, neverTried, firstSeen, latest: { id, kind, code, message, failedAt } };
  });
  return { oldestReadyAt: oldest < FAR ? oldest : undefined, failures };
}
