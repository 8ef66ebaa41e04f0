import { KINDS } from '../model/job.ts';
import type { Survey } from '../store/contract.ts';
import type { Context } from '../worker/context.ts';
import { isCurrent } from './alert-rules.ts';

const LARGEST = 100;
const MAX_GROUPS_READ = 1000;
const MORE_OF_EACH_KIND = 10;

/**
 * The largest groups of failures, and a few more of each kind that are current. Size alone would let a
 * month of old rejections hide the first parked job, and its alert with it.
 */
export async function surveyQueue(
  { store, patiently }: Context,
  queue: string,
  scope: { tenant?: string; since?: number },
  recent: number,
): Promise<Survey> {
  const read = (limit: number) => patiently(() => store.survey(queue, { ...scope, limit }));
  const usual = await read(LARGEST);
  if (usual.failures.length < LARGEST) return usual;

  const { oldestReadyAt, failures } = await read(MAX_GROUPS_READ);
  const current = failures.slice(LARGEST).filter(({ latest }) => isCurrent(latest.kind, latest.failedAt, recent));
  const more = KINDS.flatMap((kind) =>
    current.filter(({ latest }) => latest.kind === kind).slice(0, MORE_OF_EACH_KIND),
  );
  return { oldestReadyAt, failures: [...failures.slice(0, LARGEST), ...more] };
}
