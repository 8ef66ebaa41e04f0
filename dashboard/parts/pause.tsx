import { change } from '../api.ts';
import { counted } from '../format.ts';
import { Action } from './confirm.tsx';

interface PauseProps {
  /** The path that `/pause` and `/resume` are under. */
  under: string;
  lane?: { tenant?: string; key?: string };
  name: string;
  paused: boolean;
  waiting: number;
}

export function PauseSwitch({ under, lane, name, paused, waiting }: PauseProps) {
  const verb = paused ? 'Resume' : 'Pause';
  const jobs = counted(waiting, 'waiting job');
  return (
    <Action
      label={`${verb}…`}
      primary={paused && !lane}
      ask={() => ({
        title: `${verb} ${name}?`,
        body: (
          <p>
            {paused ? `Its ${jobs} may start again.` : `Running jobs finish. Its ${jobs} will not start on any worker.`}
          </p>
        ),
        action: {
          label: verb,
          run: () => change('POST', `${under}/${verb.toLowerCase()}`, lane).then(() => `${verb}d ${name}.`),
        },
      })}
    />
  );
}
