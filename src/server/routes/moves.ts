import { z } from 'zod';
import type { Move } from '../../model/moves.ts';
import { options } from '../../model/options.ts';
import type { Grant } from '../access.ts';
import { route } from '../route.ts';
import { filter, pace, text } from '../schemas/inputs.ts';
import { moved } from '../schemas/outputs.ts';

const SUMMARIES: [Move, one: string, many: string][] = [
  ['redrive', 'Run a dead, cancelled or succeeded job again', 'Revive the dead jobs that match'],
  ['release', 'Revive a parked job', 'Revive the parked jobs that match'],
  [
    'cancel',
    'Cancel an unfinished, dead or parked job',
    'Cancel the jobs that match: dead or parked ones only if state names them',
  ],
  ['remove', 'Delete a job that is not running', 'Delete the jobs that match and are not running'],
];

const one = {
  dryRun: z.boolean().optional().describe('Counts and changes nothing.'),
  by: text(`Who is doing it, for the job's history. The token's name is added.`),
};

const many = {
  filter: options({ ...filter, all: z.boolean().optional() }).describe('Must name something, or say all: true.'),
  ...one,
  rate: pace,
  limit: z.int().optional().describe('Stops after this many, oldest first.'),
};

/** A caller may say who it acts for, and cannot hide which token it used. */
export function actor({ name, tenant }: Grant, claimed?: string): string {
  const caller = name ?? (tenant === undefined ? 'HTTP API' : `tenant ${tenant}`);
  return claimed ? `${claimed} via ${caller}` : caller;
}

export const moveRoutes = SUMMARIES.flatMap(([move, ofOne, ofMany]) => [
  route({
    id: `${move}Job`,
    method: 'POST',
    path: `/api/queues/:queue/jobs/:id/${move}`,
    summary: ofOne,
    reach: 'tenant',
    input: one,
    output: moved,
    run: ({ queue, grant, params, input, scope }) =>
      queue(params.queue)[move](params.id, { ...input, ...scope, by: actor(grant, input.by) }),
  }),
  route({
    id: `${move}Jobs`,
    method: 'POST',
    path: `/api/queues/:queue/${move}`,
    summary: ofMany,
    reach: 'tenant',
    input: many,
    output: moved,
    run: ({ queue, grant, params, input: { filter: target, ...given }, scope }) =>
      queue(params.queue)[move](target, { ...given, ...scope, by: actor(grant, given.by) }),
  }),
]);
