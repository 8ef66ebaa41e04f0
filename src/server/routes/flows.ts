import { z } from 'zod';
import { invalid } from '../../model/errors.ts';
import { relationsWithin } from '../queue-view.ts';
import { route } from '../route.ts';
import { jobNames, json, queryDuration } from '../schemas/inputs.ts';
import { delivered, job, relations } from '../schemas/outputs.ts';
import { jobFor } from '../tenant-view.ts';

const message = {
  name: z.string().describe(`The name in the handler's receive. The first value sent under it stands.`),
  value: json.optional(),
};

export const flowRoutes = [
  route({
    id: 'getJobRelations',
    method: 'GET',
    path: '/api/queues/:queue/jobs/:id/relations',
    summary: 'List the jobs that a job waits for, follows or is waited for by',
    reach: 'tenant',
    can: 'read',
    output: relations,
    run: async ({ queue, grant, params, scope }) =>
      relationsWithin(grant, await queue(params.queue).relations(params.id, scope)),
  }),
  route({
    id: 'watchJob',
    method: 'GET',
    path: '/api/queues/:queue/jobs/:id/watch',
    summary: 'Get a job now and as it changes, until it is in a final state',
    reach: 'tenant',
    can: 'read',
    browser: ['portal'],
    event: 'job',
    input: {
      timeout: queryDuration
        .optional()
        .describe(`Ends with a TIMEOUT error after this long, such as '5m'. Default: no limit.`),
    },
    output: job,
    async *run({ queue, grant, params, input, scope, signal }) {
      for await (const found of queue(params.queue).watch(params.id, { ...input, ...scope, signal }))
        yield jobFor(grant, found);
    },
  }),
  route({
    id: 'sendToJob',
    method: 'POST',
    path: '/api/queues/:queue/jobs/:id/send',
    summary: 'Give a job the value for a receive',
    reach: 'tenant',
    can: 'move',
    input: message,
    output: delivered,
    run: ({ queue, params, input, scope }) => queue(params.queue).send(params.id, input.name, input.value, scope),
  }),
  route({
    id: 'sendToNamedJob',
    method: 'POST',
    path: '/api/queues/:queue/send',
    summary: 'Give the job with a unique name or an idempotency key the value for a receive',
    reach: 'tenant',
    can: 'move',
    input: { ...jobNames, ...message },
    output: delivered,
    run({ queue, params, input: { unique, idempotencyKey, name, value }, scope }) {
      const to = unique === undefined ? idempotencyKey !== undefined && { idempotencyKey } : { unique, idempotencyKey };
      if (!to) throw invalid('sendToNamedJob: say which job, with unique or idempotencyKey.');
      return queue(params.queue).send(to, name, value, scope);
    },
  }),
];
