import { counted, duration } from '../format.ts';
import type { Job, Run } from '../types.ts';
import { EVIDENCE, MOVES, STATE_TONES, type Tone, VERDICT_TONES } from '../vocabulary.ts';
import { Badge, Code, When } from './text.tsx';

/** The add, each run and each operator's move in the order of time, and what comes next. */
export function Timeline({ job }: { job: Job }) {
  const events = [
    ...job.runs.map((run, at) => ({
      at: run.finishedAt,
      item: (
        <RunItem
          key={`run ${at}`}
          run={run}
          number={at === 0 ? 1 : at + 1 + job.omittedRuns}
          omitted={at === 1 ? job.omittedRuns : 0}
        />
      ),
    })),
    ...job.actions.map(({ action, at, by }, index) => ({
      at,
      item: <Step key={`action ${index}`} tone="blue" at={at} text={`${MOVES[action].verb}${by ? ` by ${by}` : ''}`} />,
    })),
  ].sort((one, other) => one.at.localeCompare(other.at));
  const tone = STATE_TONES[job.state];
  return (
    <ol class="timeline">
      <Step tone="grey" at={job.createdAt} text="Added" />
      {events.map(({ item }) => item)}
      {job.state === 'scheduled' && <Step tone={tone} at={job.runAt} text="Next run" />}
      {job.state === 'ready' && <Step tone={tone} at={job.runAt} text="Due, and waiting for its turn" />}
      {job.state === 'running' && (
        <Step tone={tone} at={job.changedAt} text={job.worker ? `Running on ${job.worker}` : 'Running'} />
      )}
    </ol>
  );
}

function Step({ tone, at, text }: { tone: Tone; at: string; text: string }) {
  return (
    <li class={tone}>
      <header>
        <strong>{text}</strong>
        <When at={at} />
      </header>
    </li>
  );
}

function RunItem({ run, number, omitted }: { run: Run; number: number; omitted: number }) {
  const { verdict, error, sent, detail, note, worker } = run;
  const took = duration(new Date(run.finishedAt).getTime() - new Date(run.startedAt).getTime());
  return (
    <li class={VERDICT_TONES[verdict]}>
      <header>
        <strong>Run {number}</strong>
        <Badge tone={VERDICT_TONES[verdict]}>{verdict}</Badge>
        {sent && <span class="evidence">{EVIDENCE[sent]}</span>}
        <When at={run.startedAt} />
      </header>
      {error && (
        <p>
          {error.message} {error.code && <code>{error.code}</code>}
        </p>
      )}
      {note && <p>{note}</p>}
      <small>
        {took}
        {worker && ` on ${worker}`}
        {omitted > 0 && ` · ${counted(omitted, 'run')} before this one not kept`}
      </small>
      {detail !== undefined && <Code value={detail} />}
      {error?.stack && (
        <details>
          <summary>Stack</summary>
          <Code value={error.stack} />
        </details>
      )}
    </li>
  );
}
