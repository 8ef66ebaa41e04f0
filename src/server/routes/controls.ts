// Pauses and limits protect tenants from each other, so a tenant's token may not touch even its own lane's.
import { z } from 'zod';
import { options } from '../../model/options.ts';
import { route } from '../route.ts';
import { laneLimits, paging, queueLimits, text } from '../schemas/inputs.ts';
import { cursor, done, lane, lanePolicy, ok, queuePolicy } from '../schemas/outputs.ts';

const laneName = { tenant: text(`The lane's tenant, if it has one.`), key: text(`The lane's key, if it has one.`) };
const layer = <Shape extends z.ZodRawShape>(limits: Shape) =>
  options(limits).nullable().describe(`Replaces the operator's limits. null removes them.`);

const SWITCHES = [
  ['pause', 'Let running jobs finish and start no other'],
  ['resume', 'End a pause'],
] as const;

export const controlRoutes = [
  ...SWITCHES.flatMap(([action, summary]) => [
    route({
      id: `${action}Queue`,
      method: 'POST',
      path: `/api/queues/:queue/${action}`,
      summary,
      reach: 'fleet',
      output: done,
      run: ({ queue, params }) => queue(params.queue)[action]().then(ok),
    }),
    route({
      id: `${action}Lane`,
      method: 'POST',
      path: `/api/queues/:queue/lane/${action}`,
      summary: `${summary}, in one lane`,
      reach: 'fleet',
      input: laneName,
      output: done,
      run: ({ queue, params, input }) => queue(params.queue).lane(input)[action]().then(ok),
    }),
  ]),
  route({
    id: 'getQueuePolicy',
    method: 'GET',
    path: '/api/queues/:queue/policy',
    summary: 'The rules in force',
    reach: 'fleet',
    output: queuePolicy,
    run: ({ queue, params }) => queue(params.queue).policy(),
  }),
  route({
    id: 'overrideQueue',
    method: 'PUT',
    path: '/api/queues/:queue/override',
    summary: `Set limits over the workers' own`,
    reach: 'fleet',
    input: { limits: layer(queueLimits) },
    output: done,
    run: ({ queue, params, input }) => queue(params.queue).override(input.limits).then(ok),
  }),
  route({
    id: 'listLanes',
    method: 'GET',
    path: '/api/queues/:queue/lanes',
    summary: `Each lane's backlog, and why it is closed`,
    reach: 'tenant',
    input: paging,
    output: z.object({ lanes: z.array(lane), cursor }),
    run: ({ queue, params, input, scope }) => queue(params.queue).lanes({ ...input, ...scope }),
  }),
  route({
    id: 'getLanePolicy',
    method: 'GET',
    path: '/api/queues/:queue/lane/policy',
    summary: 'The limits in force for one lane',
    reach: 'fleet',
    input: laneName,
    output: lanePolicy,
    run: ({ queue, params, input }) => queue(params.queue).lane(input).policy(),
  }),
  route({
    id: 'overrideLane',
    method: 'PUT',
    path: '/api/queues/:queue/lane/override',
    summary: `Set one lane's own limits`,
    reach: 'fleet',
    input: { ...laneName, limits: layer(laneLimits) },
    output: done,
    run: ({ queue, params, input: { limits, ...name } }) => queue(params.queue).lane(name).override(limits).then(ok),
  }),
];
