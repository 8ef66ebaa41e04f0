import { path, useResource } from '../api.ts';
import { links } from '../navigation.ts';
import { Card, Heading } from '../parts/frame.tsx';
import { attempts, JobState } from '../parts/job-list.tsx';
import { Moves } from '../parts/moves.tsx';
import { Loaded } from '../parts/states.tsx';
import { Badge, Code, Facts, When } from '../parts/text.tsx';
import { Timeline } from '../parts/timeline.tsx';
import type { Job } from '../types.ts';
import { EVIDENCE, KINDS, MOVES_BY_STATE } from '../vocabulary.ts';
import { webhookOf } from '../webhook.ts';

export function JobPage({ queue, id }: { queue: string; id: string }) {
  const found = useResource<Job>(path`/queues/${queue}/jobs/${id}`);
  const job = found.value;
  const about = job && (
    <>
      <JobState job={job} />{' '}
      {job.cancelRequested && job.state === 'running' && <Badge tone="amber">told to stop</Badge>}
    </>
  );
  return (
    <>
      <Heading title={`Job ${id}`} trail={[...links.trail(queue), ['Jobs', links.tab(queue, 'jobs')]]} about={about}>
        {job && <Moves queue={queue} target={id} moves={MOVES_BY_STATE[job.state]} lead={job.kind !== undefined} />}
      </Heading>
      <Loaded from={found}>{(loaded) => <Details job={loaded} />}</Loaded>
    </>
  );
}

function Details({ job }: { job: Job }) {
  const { queue, kind, fingerprint, tenant } = job;
  const search = (name: 'tenant' | 'key' | 'group') =>
    job[name] && <a href={links.tab(queue, 'jobs', { tenant, [name]: job[name] })}>{job[name]}</a>;
  const webhook = webhookOf(job);
  const json = (value: unknown) => JSON.stringify(value, null, 2);
  const texts = Object.entries({
    ...(webhook ? { Body: webhook.body } : { Data: json(job.data) }),
    Result: json(job.result),
    Progress: json(job.progress),
  });
  return (
    <>
      {kind && fingerprint && (
        <a class={`notice ${KINDS[kind].tone}`} href={links.failure(queue, fingerprint)}>
          <strong>
            {KINDS[kind].title}: {job.error?.message}
          </strong>
          <span>At fault: {KINDS[kind].fault.toLowerCase()}. See every job with this cause.</span>
        </a>
      )}
      <div class="columns">
        <Card title="Timeline">
          <Timeline job={job} />
        </Card>
        <div class="stack">
          <Card title="Details">
            <Facts
              of={{
                Attempts: attempts(job),
                'Wire evidence': job.sent && EVIDENCE[job.sent],
                Event: webhook?.type,
                Endpoint: webhook?.type && job.key && <a href={links.endpoint(job.key, tenant)}>{job.key}</a>,
                Request: webhook?.url && `${webhook.method} ${webhook.url}`,
                Tenant: search('tenant'),
                Key: !webhook && search('key'),
                Group: search('group'),
                Priority: job.priority || undefined,
                'Idempotency key': job.idempotencyKey,
                'Unique name': job.unique,
                Bundle: job.bundleName,
                'Steps done': job.steps.join(', '),
                Expires: job.expiresAt && <When at={job.expiresAt} />,
                Finished: job.finishedAt && <When at={job.finishedAt} />,
              }}
            />
          </Card>
          {texts.map(
            ([title, value]) =>
              value !== undefined && (
                <Card key={title} title={title}>
                  <Code value={value} />
                </Card>
              ),
          )}
        </div>
      </div>
    </>
  );
}
