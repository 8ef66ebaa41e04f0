import { change, path, useResource, withQuery } from '../api.ts';
import { useRights } from '../caller.ts';
import { duration, laneName } from '../format.ts';
import { Action, type Question } from '../parts/confirm.tsx';
import { Card } from '../parts/frame.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { Table } from '../parts/table.tsx';
import { Badge, When } from '../parts/text.tsx';
import type { Schedule } from '../types.ts';

export function Schedules({ queue }: { queue: string }) {
  const found = useResource<{ schedules: Schedule[] }>(path`/queues/${queue}/schedules`, 5000);
  const { writes } = useRights();
  return (
    <Card title="Schedules">
      <Loaded from={found}>
        {({ schedules }) => (
          <Table
            rows={schedules}
            keyOf={({ tenant, name }) => JSON.stringify([tenant, name])}
            empty={
              <Empty title="No schedules">
                Register one with <code>queue.schedule(name, {'{ cron }'})</code>.
              </Empty>
            }
            columns={[
              ['Name', ({ name }) => name],
              ['Repeats', timing],
              ['Next', ({ nextAt, error }) => (error ? <Badge tone="red">never</Badge> : <When at={nextAt} />)],
              schedules.some(({ tenant, key }) => tenant || key) && ['Lane', laneName],
              ['Missed ticks', ({ missed }) => missed],
              ['Data', ({ data }) => <span class="clipped mono muted">{JSON.stringify(data)}</span>, 'wide'],
              writes && [
                'Action',
                (schedule) => <Action label="Delete…" ask={() => askToDelete(queue, schedule)} />,
                'end',
              ],
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}

function timing({ cron, timeZone, every, error }: Schedule) {
  if (every) return `every ${duration(every)}`;
  return (
    error ?? (
      <>
        <code>{cron}</code> <small>{timeZone}</small>
      </>
    )
  );
}

function askToDelete(queue: string, { name, tenant }: Schedule): Question {
  const to = withQuery(path`/queues/${queue}/schedules/${name}`, { tenant });
  return {
    title: `Delete the schedule ${name}?`,
    body: <p>The jobs that it has added stay. If your code registers it at start, it comes back then.</p>,
    action: {
      label: 'Delete 1 schedule',
      danger: true,
      run: () => change('DELETE', to).then(() => `Deleted ${name}.`),
    },
  };
}
