import { change, path, request, useResource, withQuery } from '../api.ts';
import { useRights } from '../caller.ts';
import { counted, rate } from '../format.ts';
import { links } from '../navigation.ts';
import { Action, type Question } from '../parts/confirm.tsx';
import { Card, Heading } from '../parts/frame.tsx';
import { JobList } from '../parts/job-list.tsx';
import { Moves, RateField, rateIn } from '../parts/moves.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { Facts } from '../parts/text.tsx';
import type { Endpoint, Moved } from '../types.ts';
import { WEBHOOKS } from '../webhook.ts';
import { EndpointStatus } from './endpoints.tsx';

export function EndpointPage({ id, tenant }: { id: string; tenant: string | undefined }) {
  const found = useResource<Endpoint>(withQuery(path`/webhooks/endpoints/${id}`, { tenant }));
  return <Loaded from={found}>{(endpoint) => <Details endpoint={endpoint} />}</Loaded>;
}

function Details({ endpoint }: { endpoint: Endpoint }) {
  const { id, tenant, url, state } = endpoint;
  const { writes } = useRights();
  const deliveries = { key: id, tenant };
  return (
    <>
      <Heading title={url} trail={[['Endpoints', links.endpoints]]} about={<EndpointStatus {...endpoint} />}>
        {writes && state === 'enabled' && <Action label="Send a test…" ask={() => askToPing(endpoint)} />}
        {writes && state === 'enabled' && <Action label="Disable…" ask={() => askToDisable(endpoint)} />}
        {writes && state === 'disabled' && <Action label="Enable…" primary ask={() => askToEnable(endpoint)} />}
      </Heading>
      <div class="card across">
        <Facts
          of={{
            Id: <span class="mono">{id}</span>,
            Description: endpoint.description,
            Tenant: tenant,
            Events: <span class="mono">{endpoint.events.join(', ')}</span>,
            'Custom headers': endpoint.headerNames.join(', '),
            'At once': endpoint.ordered ? '1, in order' : endpoint.maxRunning,
            Rate: rate(endpoint.rate),
            Secret: endpoint.encrypted ? 'encrypted' : 'not encrypted',
          }}
        />
      </div>
      <Card
        title="Deliveries"
        aside={<Moves queue={WEBHOOKS} target={deliveries} moves={['redrive', 'release', 'cancel']} />}
      >
        <JobList
          queue={WEBHOOKS}
          filter={deliveries}
          empty={<Empty title="No deliveries">Send a test event to see one.</Empty>}
        />
      </Card>
    </>
  );
}

function act<Answer>({ id, tenant }: Endpoint, action: string, body?: object) {
  return change<Answer>('POST', path`/webhooks/endpoints/${id}/${action}`, { tenant, ...body });
}

async function wouldMove({ id, tenant }: Endpoint, move: 'release' | 'cancel'): Promise<number> {
  const body = { tenant, filter: { key: id }, dryRun: true };
  return (await request<Moved>('POST', `/queues/${WEBHOOKS}/${move}`, body)).count;
}

function askToPing(endpoint: Endpoint): Question {
  return {
    title: 'Send 1 test event?',
    body: <p>It is signed and sent to {endpoint.url} like any other.</p>,
    action: { label: 'Send 1 event', run: () => act(endpoint, 'ping').then(() => 'The test event is queued.') },
  };
}

async function askToDisable(endpoint: Endpoint): Promise<Question> {
  const unfinished = counted(await wouldMove(endpoint, 'cancel'), 'unfinished job');
  return {
    title: 'Disable this endpoint?',
    body: <p>It has {unfinished}. Those that wait, and all later events, are parked until you release them.</p>,
    action: {
      label: 'Disable',
      danger: true,
      run: () => act(endpoint, 'disable').then(() => 'Disabled the endpoint.'),
    },
  };
}

async function askToEnable(endpoint: Endpoint): Promise<Question> {
  const parked = await wouldMove(endpoint, 'release');
  return {
    title: 'Enable this endpoint?',
    body: (
      <>
        <p>New events go to it again.</p>
        {parked > 0 && (
          <>
            <label class="row">
              <input type="checkbox" name="release" defaultChecked /> Release its {counted(parked, 'parked job')}
            </label>
            <RateField />
          </>
        )}
      </>
    ),
    action: {
      label: 'Enable',
      async run(fields) {
        const release = fields.has('release') ? { release: true, rate: rateIn(fields) } : {};
        const { released } = await act<{ released: number }>(endpoint, 'enable', release);
        return `Enabled the endpoint, and released ${counted(released, 'job')}.`;
      },
    },
  };
}
