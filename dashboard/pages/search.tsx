import { KINDS, SENT, STATES } from '../../src/model/job.ts';
import type { Move } from '../../src/model/moves.ts';
import { useRights } from '../caller.ts';
import { links } from '../navigation.ts';
import { Card } from '../parts/frame.tsx';
import { JobList } from '../parts/job-list.tsx';
import { Moves } from '../parts/moves.tsx';
import { Empty } from '../parts/states.tsx';
import { MOVES_BY_STATE } from '../vocabulary.ts';

const CHOICES = { state: STATES, kind: KINDS, sent: SENT };

/** The search is in the address, so that it can be shared and gone back to. */
export function JobSearch({ queue, query }: { queue: string; query: Record<string, string> }) {
  const fields = [...(useRights().seesFleet ? ['tenant'] : []), 'key', 'group', 'code'];
  // Only what the form shows may narrow the jobs that an action changes.
  const filter = Object.fromEntries(
    [...Object.keys(CHOICES), ...fields].map((name) => [name, query[name] || undefined]),
  );
  const narrowed = Object.values(filter).some(Boolean);
  function search(form: HTMLFormElement | null) {
    const entries = [...new FormData(form ?? undefined)].map(([name, value]) => [name, String(value).trim()]);
    const { id, ...wanted } = Object.fromEntries(entries);
    location.hash = id ? links.job(queue, id) : links.tab(queue, 'jobs', wanted);
  }
  return (
    <>
      <form
        class="search"
        aria-label="Search jobs"
        onSubmit={(event) => {
          event.preventDefault();
          search(event.currentTarget);
        }}
      >
        {Object.entries(CHOICES).map(([name, choices]) => (
          <label key={name}>
            {name}
            <select name={name} value={filter[name] ?? ''} onChange={(event) => search(event.currentTarget.form)}>
              <option value="">any</option>
              {choices.map((choice) => (
                <option key={choice}>{choice}</option>
              ))}
            </select>
          </label>
        ))}
        {[...fields, 'id'].map((name) => (
          <label key={name}>
            {name}
            <input key={filter[name]} name={name} defaultValue={filter[name]} autocomplete="off" autocapitalize="off" />
          </label>
        ))}
        <button type="submit">Search</button>
      </form>
      <Card
        title={narrowed ? 'Matching jobs' : 'All jobs'}
        aside={narrowed && <Moves queue={queue} target={filter} moves={movesFor(filter.state)} />}
      >
        <JobList
          queue={queue}
          filter={filter}
          empty={
            narrowed ? (
              <Empty title="No job matches">
                <a href={links.tab(queue, 'jobs')}>Clear the search</a>
              </Empty>
            ) : (
              <Empty title="No jobs">None has been added, or retention has removed them all.</Empty>
            )
          }
        />
      </Card>
    </>
  );
}

/** A filter redrives only dead jobs. */
function movesFor(searched: string | undefined): Move[] {
  const state = STATES.find((known) => known === searched);
  if (!state) return ['release', 'redrive', 'cancel', 'remove'];
  return MOVES_BY_STATE[state].filter((move) => move !== 'redrive' || state === 'dead');
}
