import { useResource, withQuery } from '../api.ts';
import { counted, number } from '../format.ts';
import { links } from '../navigation.ts';
import { VerdictChart } from '../parts/chart.tsx';
import { StateCounts } from '../parts/counts.tsx';
import { Alerts, Failures } from '../parts/failures.tsx';
import { Card, Heading } from '../parts/frame.tsx';
import { JobList } from '../parts/job-list.tsx';
import { Moves } from '../parts/moves.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { Badge, Facts, When } from '../parts/text.tsx';
import type { FailureGroup, Health } from '../types.ts';
import { KINDS } from '../vocabulary.ts';

export function FailurePage({ queue, fingerprint }: { queue: string; fingerprint: string }) {
  const health = useResource<Health>(withQuery('/health', { queue }), 1000);
  return (
    <Loaded from={health}>
      {(report) => {
        const group = report.failures.find((failure) => failure.fingerprint === fingerprint);
        return group ? <Group {...group} /> : <Resolved queue={queue} {...report} />;
      }}
    </Loaded>
  );
}

function Group({ queue, fingerprint, kind, message, code, count, neverTried, firstSeen, lastSeen }: FailureGroup) {
  const { title, tone, fault, next, moves } = KINDS[kind];
  return (
    <>
      <Heading title={message || fingerprint} trail={links.trail(queue)} about={<Badge tone={tone}>{title}</Badge>}>
        <Moves queue={queue} target={{ fingerprint }} moves={moves} lead />
      </Heading>
      <div class={`notice ${tone}`}>
        <strong>At fault: {fault.toLowerCase()}</strong>
        <span>{next}</span>
      </div>
      <div class="card across">
        <Facts
          of={{
            Jobs: number(count),
            'Never tried': number(neverTried),
            Code: code && <code>{code}</code>,
            'First seen': <When at={firstSeen} />,
            'Last seen': <When at={lastSeen} />,
          }}
        />
      </div>
      <Card title="Jobs with this cause">
        <JobList queue={queue} filter={{ fingerprint }} empty={<Empty title="They have just moved on" />} />
      </Card>
    </>
  );
}

/** What the operator watches after a release or a redrive. */
function Resolved({ queue, queues: [state], alerts, failures }: Health & { queue: string }) {
  const left = state ? state.counts.scheduled + state.counts.ready + state.counts.running : 0;
  return (
    <>
      <Heading title="No job has this failure now" trail={links.trail(queue)} />
      <div class={`notice ${left > 0 ? 'blue' : 'green'}`}>
        <strong>{left > 0 ? `${counted(left, 'job')} still to run in ${queue}` : `${queue} has drained`}</strong>
        <span>If the same failure comes back, it appears here again.</span>
      </div>
      <Alerts alerts={alerts} />
      {state && <StateCounts queue={queue} counts={state.counts} />}
      <VerdictChart queue={queue} />
      {failures.length > 0 && <h2>Other failures in {queue}</h2>}
      <Failures groups={failures} />
    </>
  );
}
