import type { Move } from '../../src/model/moves.ts';
import { change, path, type Query, request } from '../api.ts';
import { useRights } from '../caller.ts';
import { counted } from '../format.ts';
import type { Moved } from '../types.ts';
import { MOVES } from '../vocabulary.ts';
import { Action, type Question } from './confirm.tsx';

interface MovesProps {
  queue: string;
  /** An id or a filter. */
  target: string | Query;
  moves: Move[];
  /** Whether the first move is the page's main action. */
  lead?: boolean;
}

export function Moves({ queue, target, moves, lead }: MovesProps) {
  if (!useRights().writes) return null;
  return (
    <>
      {moves.map((move, at) => (
        <Action
          key={move}
          label={`${MOVES[move].verb}…`}
          primary={lead && at === 0 && MOVES[move].revives}
          ask={() => askToMove(queue, move, target)}
        />
      ))}
    </>
  );
}

/** The count comes from a dry run and is then the limit, so no more jobs change than the operator agreed to. */
async function askToMove(queue: string, move: Move, target: string | Query): Promise<Question> {
  const { verb, past, effect, finds, revives } = MOVES[move];
  const byId = typeof target === 'string';
  const to = byId ? path`/queues/${queue}/jobs/${target}/${move}` : path`/queues/${queue}/${move}`;
  const filter = byId ? undefined : { ...target, all: true };
  const { count, skipped } = await request<Moved>('POST', to, { filter, dryRun: true });
  if (count === 0) return { title: `Nothing to ${move}`, body: <p>{finds}</p> };
  return {
    title: `${verb} ${counted(count, 'job')} in ${queue}?`,
    body: (
      <>
        <p>{effect}</p>
        {skipped > 0 && <p>{counted(skipped, 'other matching job')} cannot be changed now.</p>}
        {revives && !byId && <RateField />}
      </>
    ),
    action: {
      label: `${verb} ${counted(count, 'job')}`,
      danger: !revives,
      async run(fields) {
        const scope = filter && { filter, limit: count, rate: rateIn(fields) };
        const moved = await change<Moved>('POST', to, { ...scope, by: 'dashboard' });
        return `${past} ${counted(moved.count, 'job')}${moved.skipped > 0 ? `, and skipped ${moved.skipped}` : ''}.`;
      },
    },
  };
}

export function RateField() {
  return (
    <label>
      Jobs a second
      <input name="rate" type="number" min="0.001" step="any" defaultValue="50" />
      <small>Spreads them out, so that recovery does not cause the next outage. Leave empty for all at once.</small>
    </label>
  );
}

export function rateIn(fields: FormData): number | undefined {
  return Number(fields.get('rate')) || undefined;
}
