import type { ComponentChildren } from 'preact';
import { path, type Query } from '../api.ts';
import { laneName } from '../format.ts';
import { links } from '../navigation.ts';
import type { Job } from '../types.ts';
import { EVIDENCE, STATE_TONES } from '../vocabulary.ts';
import { webhookOf } from '../webhook.ts';
import { Paged, Table } from './table.tsx';
import { Badge, When } from './text.tsx';

export function JobState({ job }: { job: Job }) {
  const retrying = job.state === 'scheduled' && job.kind !== undefined;
  return (
    <Badge tone={retrying ? 'amber' : STATE_TONES[job.state]}>
      {job.state}
      {job.cause && `: ${job.cause}`}
      {retrying && ': retry'}
    </Badge>
  );
}

export function JobList({ queue, filter, empty }: { queue: string; filter: Query; empty: ComponentChildren }) {
  return (
    <Paged<{ jobs: Job[]; cursor?: string }> from={path`/queues/${queue}/jobs`} query={{ ...filter, order: 'newest' }}>
      {({ jobs }) => (
        <Table
          rows={jobs}
          keyOf={({ id }) => id}
          empty={empty}
          columns={[
            [
              'Job',
              ({ id }) => (
                <a class="mono" href={links.job(queue, id)}>
                  {id}
                </a>
              ),
            ],
            ['State', (job) => <JobState job={job} />],
            ['Attempts', attempts],
            jobs.some(({ sent }) => sent) && ['Sent', ({ sent }) => sent && <span title={EVIDENCE[sent]}>{sent}</span>],
            !filter.key && jobs.some(({ tenant, key }) => tenant || key) && ['Lane', laneName],
            [filter.fingerprint ? 'Data' : 'Error or data', (job) => gist(job, !filter.fingerprint), 'wide'],
            ['Changed', ({ changedAt }) => <When at={changedAt} />, 'number'],
          ]}
        />
      )}
    </Paged>
  );
}

export function attempts(job: Job): string {
  return job.attempts === 0 && job.state !== 'running' ? 'never tried' : `${job.attempts} of ${job.maxAttempts}`;
}

function gist(job: Job, withError: boolean) {
  if (withError && job.error) return <span class="clipped">{job.error.message}</span>;
  return <span class="clipped mono muted">{(webhookOf(job)?.body ?? JSON.stringify(job.data)).slice(0, 200)}</span>;
}
