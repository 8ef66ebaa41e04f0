import type { JobError } from '../model/history.ts';
import { clipped } from '../model/text.ts';
import type { Job, Run } from '../model/view.ts';
import { cellText, counted, fields, lengthText, table } from './table.ts';

export function jobTable(jobs: readonly Job[]): string[] {
  return table(jobs, {
    id: (job) => job.id,
    state: stateText,
    attempts: (job) => job.attempts,
    tenant: (job) => clipped(job.tenant, 24),
    key: (job) => clipped(job.key, 32),
    sent: (job) => job.sent,
    changed: (job) => job.changedAt,
    due: (job) => (job.state === 'scheduled' ? job.runAt : undefined),
    error: (job) => clipped(errorText(job.error), 60),
    data: (job) => clipped(JSON.stringify(job.data), 50),
  });
}

export function describeJob(job: Job): string[] {
  const facts = fields({
    id: job.id,
    queue: job.queue,
    state: `${stateText(job)}${job.cancelRequested ? ', asked to cancel' : ''}`,
    attempts: `${job.attempts} of ${job.maxAttempts}${job.attempts === 0 && job.state !== 'running' ? ', never tried' : ''}`,
    sent: job.sent,
    error: errorText(job.error),
    kind: job.kind,
    fingerprint: job.fingerprint,
    tenant: job.tenant,
    key: job.key,
    group: job.group,
    priority: job.priority || undefined,
    'idempotency key': job.idempotencyKey,
    unique: job.unique,
    bundle: job.bundleId ? `${job.bundleName} (${job.bundleId})` : job.bundleName,
    expires: job.expiresAt,
    steps: job.steps.join(', '),
    progress: JSON.stringify(job.progress),
    result: JSON.stringify(job.result),
    data: JSON.stringify(job.data),
  });
  const stack = job.error?.stack?.split('\n').map((line) => `  ${line}`);
  return [...facts, '', 'Timeline', ...timeline(job), ...(stack ? ['', 'Stack', ...stack] : [])];
}

function timeline(job: Job): string[] {
  const events = [
    { at: job.createdAt, lines: ['added'] },
    ...job.runs.map((run, at) => ({
      at: run.startedAt,
      lines: [
        ...runLines(run, at === 0 ? 1 : at + 1 + job.omittedRuns),
        ...(at === 0 && job.omittedRuns > 0 ? [`… and ${counted(job.omittedRuns, 'run')} no longer kept`] : []),
      ],
    })),
    ...job.actions.map(({ action, at, by }) => ({ at, lines: [by ? `${action} by ${by}` : action] })),
  ].sort((one, other) => one.at.getTime() - other.at.getTime());
  if (job.state === 'running') events.push({ at: job.changedAt, lines: [`running on ${job.worker}`] });
  if (job.state === 'scheduled') events.push({ at: job.runAt, lines: ['due'] });
  if (job.cause === 'expired') events.push({ at: job.changedAt, lines: ['expired'] });
  return events.flatMap(({ at, lines }) => {
    const time = cellText(at);
    return lines.map((line, index) => `  ${index === 0 ? time : ' '.repeat(time.length + 2)}  ${line}`);
  });
}

function runLines(run: Run, number: number): string[] {
  const took = lengthText(run.finishedAt.getTime() - run.startedAt.getTime(), { rounded: true });
  return [
    `run ${number}: ${run.verdict} after ${took}${run.sent ? `, sent: ${run.sent}` : ''}, on ${run.worker}`,
    errorText(run.error),
    JSON.stringify(run.detail),
    run.note,
  ].filter((line) => line !== undefined);
}

function stateText({ state, cause }: Job): string {
  return cause ? `${state} (${cause})` : state;
}

export function errorText(error: JobError | undefined): string | undefined {
  return error && (error.code ? `${error.code}: ${error.message}` : error.message);
}
