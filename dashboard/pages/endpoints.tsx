import { now } from '../api.ts';
import { duration } from '../format.ts';
import { links } from '../navigation.ts';
import { Card, Heading } from '../parts/frame.tsx';
import { Empty } from '../parts/states.tsx';
import { Paged, Table } from '../parts/table.tsx';
import { Badge, When } from '../parts/text.tsx';
import type { Endpoint } from '../types.ts';
import { WEBHOOKS } from '../webhook.ts';

const REASONS = { manual: 'by an operator', gone: 'it answered 410', failing: 'it kept failing' };

export function EndpointsPage() {
  return (
    <>
      <Heading title="Endpoints" about="Where published webhooks go." />
      <Card title="All endpoints" aside={<a href={links.tab(WEBHOOKS, 'jobs')}>All deliveries</a>}>
        <Paged<{ endpoints: Endpoint[]; cursor?: string }> from="/webhooks/endpoints">
          {({ endpoints }) => (
            <Table
              rows={endpoints}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No endpoints yet">
                  Create one with <code>hooks.endpoints.create()</code> or <code>POST /api/webhooks/endpoints</code>.
                </Empty>
              }
              columns={[
                ['URL', ({ id, tenant, url }) => <a href={links.endpoint(id, tenant)}>{url}</a>],
                ['Status', (endpoint) => <EndpointStatus {...endpoint} />],
                endpoints.some(({ tenant }) => tenant) && ['Tenant', ({ tenant }) => tenant],
                ['Events', ({ events }) => <span class="clipped mono">{events.join(', ')}</span>, 'wide'],
                ['Created', ({ createdAt }) => <When at={createdAt} />, 'number'],
              ]}
            />
          )}
        </Paged>
      </Card>
    </>
  );
}

export function EndpointStatus({ state, disabledReason = 'manual', failingSince }: Endpoint) {
  if (state === 'disabled') return <Badge tone="violet">disabled: {REASONS[disabledReason]}</Badge>;
  if (!failingSince) return <Badge tone="green">enabled</Badge>;
  return <Badge tone="amber">failing for {duration(Math.max(0, now() - Date.parse(failingSince)))}</Badge>;
}
