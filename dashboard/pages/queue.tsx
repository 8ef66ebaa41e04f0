import { path, useResource, withQuery } from '../api.ts';
import { useRights } from '../caller.ts';
import { duration, number, rate } from '../format.ts';
import { links } from '../navigation.ts';
import { VerdictChart } from '../parts/chart.tsx';
import { StateCounts } from '../parts/counts.tsx';
import { Alerts, Failures } from '../parts/failures.tsx';
import { Card, Heading } from '../parts/frame.tsx';
import { PauseSwitch } from '../parts/pause.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { Table } from '../parts/table.tsx';
import { Badge, Facts, When } from '../parts/text.tsx';
import type { Health, Policy, QueueHealth } from '../types.ts';
import { Lanes } from './lanes.tsx';
import { Schedules } from './schedules.tsx';
import { JobSearch } from './search.tsx';

const TABS = { summary: 'Summary', jobs: 'Jobs', lanes: 'Lanes', schedules: 'Schedules' };

export function QueuePage({
  queue,
  tab = 'summary',
  query,
}: {
  queue: string;
  tab?: string;
  query: Record<string, string>;
}) {
  const health = useResource<Health>(withQuery('/health', { queue }));
  const state = health.value?.queues[0];
  const { controls } = useRights();
  return (
    <>
      <Heading title={queue} trail={[['Overview', links.overview]]} about={state ? <Pace {...state} /> : '…'}>
        {state && controls && (
          <PauseSwitch
            under={path`/queues/${queue}`}
            name={queue}
            paused={state.paused ?? false}
            waiting={state.counts.ready + state.counts.scheduled}
          />
        )}
      </Heading>
      <nav class="tabs ruled" aria-label="Queue">
        {Object.entries(TABS).map(([name, label]) => (
          <a key={name} href={links.tab(queue, name)} aria-current={name === tab ? 'page' : undefined}>
            {label}
          </a>
        ))}
      </nav>
      {tab === 'summary' && <Loaded from={health}>{(report) => state && <Summary {...report} state={state} />}</Loaded>}
      {tab === 'jobs' && <JobSearch queue={queue} query={query} />}
      {tab === 'lanes' && <Lanes queue={queue} closed={state?.closedLanes ?? []} />}
      {tab === 'schedules' && <Schedules queue={queue} />}
    </>
  );
}

function Pace({ paused, throughput, oldestReadyAge }: QueueHealth) {
  return (
    <>
      {paused && <Badge tone="amber">paused</Badge>} {number(throughput.perSecond)} runs a second ·{' '}
      {oldestReadyAge === undefined ? 'no job is ready' : `the oldest ready job has waited ${duration(oldestReadyAge)}`}
    </>
  );
}

function Summary({ state: { queue, counts, workers }, alerts, failures }: Health & { state: QueueHealth }) {
  return (
    <>
      <Alerts alerts={alerts} />
      <StateCounts queue={queue} counts={counts} />
      <VerdictChart queue={queue} />
      <Failures groups={failures} />
      {workers && (
        <div class="columns">
          <Card title="Workers">
            <Table
              rows={workers}
              keyOf={({ id }) => id}
              empty={<Empty title="No worker is alive">Jobs wait until one starts on this store and namespace.</Empty>}
              columns={[
                ['Worker', ({ id }) => <span class="mono">{id}</span>],
                ['Running', ({ running, concurrency }) => `${running} of ${concurrency}`, 'number'],
                ['Started', ({ startedAt }) => <When at={startedAt} />, 'number'],
                ['Heard from', ({ seenAt }) => <When at={seenAt} />, 'number'],
              ]}
            />
          </Card>
          <Rules queue={queue} />
        </div>
      )}
    </>
  );
}

function Rules({ queue }: { queue: string }) {
  const policy = useResource<Policy>(path`/queues/${queue}/policy`, 10_000);
  return (
    <Card title="Policy" aside={policy.value?.override && <Badge tone="amber">overridden</Badge>}>
      <Loaded from={policy}>
        {({ published, maxAttempts, backoff, timeout, maxRunning, perLane = {}, ...rest }) => (
          <Facts
            of={{
              Source: !published && 'Defaults, until a worker starts',
              Attempts: maxAttempts,
              Backoff: Array.isArray(backoff) ? backoff.map(duration).join(', ') : backoff,
              Timeout: duration(timeout),
              'Running at once': maxRunning || 'no limit',
              Rate: rate(rest.rate) ?? 'no limit',
              'Running per lane': perLane.ordered ? '1, in order' : perLane.maxRunning,
              'Rate per lane': rate(perLane.rate),
              Breaker:
                perLane.breaker &&
                `after ${perLane.breaker.failures} failures, for ${duration(perLane.breaker.cooldown)}`,
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}
