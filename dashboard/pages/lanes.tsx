import { path } from '../api.ts';
import { useRights } from '../caller.ts';
import { laneName } from '../format.ts';
import { links } from '../navigation.ts';
import { Card } from '../parts/frame.tsx';
import { PauseSwitch } from '../parts/pause.tsx';
import { Empty } from '../parts/states.tsx';
import { Paged, Table } from '../parts/table.tsx';
import { Badge, Figure, When } from '../parts/text.tsx';
import type { Lane } from '../types.ts';
import { CLOSURES } from '../vocabulary.ts';

export function Lanes({ queue, closed }: { queue: string; closed: Lane[] }) {
  return (
    <>
      {closed.length > 0 && (
        <Card title="Closed lanes">
          <LaneTable queue={queue} lanes={closed} />
        </Card>
      )}
      <Card title="All lanes">
        <Paged<{ lanes: Lane[]; cursor?: string }> from={path`/queues/${queue}/lanes`}>
          {({ lanes }) => <LaneTable queue={queue} lanes={lanes} />}
        </Paged>
      </Card>
    </>
  );
}

function LaneTable({ queue, lanes }: { queue: string; lanes: Lane[] }) {
  const { controls } = useRights();
  const pause = ({ tenant, key, closed, ready, scheduled }: Lane) => (
    <PauseSwitch
      under={path`/queues/${queue}/lane`}
      lane={{ tenant, key }}
      name={`the lane ${laneName({ tenant, key })}`}
      paused={closed === 'paused'}
      waiting={ready + scheduled}
    />
  );
  return (
    <Table
      rows={lanes}
      keyOf={({ tenant, key }) => JSON.stringify([tenant, key])}
      empty={<Empty title="No lanes">Jobs with the same tenant and key form a lane, and lanes take turns.</Empty>}
      columns={[
        [
          'Lane',
          ({ tenant, key }) => <a href={links.tab(queue, 'jobs', { tenant, key })}>{laneName({ tenant, key })}</a>,
        ],
        ['Status', (lane) => <Status {...lane} />],
        ['Ready', ({ ready }) => <Figure value={ready} />, 'number'],
        ['Running', ({ running }) => <Figure value={running} />, 'number'],
        ['Scheduled', ({ scheduled }) => <Figure value={scheduled} />, 'number'],
        ['Failures in a row', ({ failures }) => <Figure value={failures} tone="red" />, 'number'],
        controls && ['Action', pause, 'end'],
      ]}
    />
  );
}

function Status({ closed, closedUntil, override }: Lane) {
  const [label, tone] = closed ? CLOSURES[closed] : (['open', 'green'] as const);
  return (
    <span class="row">
      <Badge tone={tone}>{label}</Badge>
      {override && <Badge tone="grey">own limits</Badge>}
      {closedUntil && (
        <small>
          opens <When at={closedUntil} />
        </small>
      )}
    </span>
  );
}
