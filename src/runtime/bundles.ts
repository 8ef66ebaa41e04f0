import type { State, StoredJob } from '../model/job.ts';
import { MAX_BUNDLE } from '../model/policy.ts';
import type { Context } from './context.ts';
import { jobPages } from './listing.ts';

/** The jobs of a claim, with the members of each bundle together and oldest first. */
export function byBundle(jobs: readonly StoredJob[]): StoredJob[][] {
  const groups: StoredJob[][] = [];
  const bundles = new Map<string, StoredJob[]>();
  for (const job of jobs) {
    const group = (job.bundleId !== '' && bundles.get(job.bundleId)) || [];
    if (group.push(job) > 1) continue;
    groups.push(group);
    if (job.bundleId !== '') bundles.set(job.bundleId, group);
  }
  for (const members of bundles.values()) members.sort((one, other) => (one.id < other.id ? -1 : 1));
  return groups;
}

/** Adds each job's other members in the same state. A bundle that came back in parts would run in parts. */
export async function withMembers(
  context: Context,
  queue: string,
  jobs: readonly StoredJob[],
  tx?: unknown,
): Promise<StoredJob[]> {
  const whole = new Map(jobs.map((job) => [job.id, job]));
  const bundles = new Map<string, State>(jobs.flatMap(({ bundleId, state }) => (bundleId ? [[bundleId, state]] : [])));
  for (const [bundleId, state] of bundles) {
    for await (const members of jobPages(
      context,
      queue,
      { bundleId, states: [state] },
      { limit: () => MAX_BUNDLE, tx },
    )) {
      for (const member of members) if (!whole.has(member.id)) whole.set(member.id, member);
    }
  }
  return [...whole.values()];
}
