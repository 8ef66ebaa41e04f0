import { KINDS as KIND_NAMES, type Kind } from '../../src/model/job.ts';
import { counted, number, sum } from '../format.ts';
import { links } from '../navigation.ts';
import type { Alert, FailureGroup } from '../types.ts';
import { KINDS } from '../vocabulary.ts';
import { When } from './text.tsx';

const SHOWN_AT_FIRST = 3;

/** One panel for each party that must act. */
export function Failures({ groups }: { groups: FailureGroup[] }) {
  const kinds = KIND_NAMES.filter((kind) => groups.some((group) => group.kind === kind));
  if (kinds.length === 0) return null;
  return (
    <div class="kinds">
      {kinds.map((kind) => (
        <KindPanel key={kind} kind={kind} groups={groups.filter((group) => group.kind === kind)} />
      ))}
    </div>
  );
}

function KindPanel({ kind, groups }: { kind: Kind; groups: FailureGroup[] }) {
  const { title, tone, fault, meaning } = KINDS[kind];
  const rest = groups.slice(SHOWN_AT_FIRST);
  return (
    <section class={`card kind ${tone}`} aria-label={title}>
      <header>
        <div>
          <h2>
            <i class="dot" />
            {title}
          </h2>
          <strong>{fault}</strong>
          <p>{meaning}</p>
        </div>
        <b>{number(sum(groups, ({ count }) => count))}</b>
      </header>
      <Groups groups={groups.slice(0, SHOWN_AT_FIRST)} />
      {rest.length > 0 && (
        <details>
          <summary>{counted(rest.length, 'more cause')}</summary>
          <Groups groups={rest} />
        </details>
      )}
    </section>
  );
}

function Groups({ groups }: { groups: FailureGroup[] }) {
  return (
    <ul>
      {groups.map(({ queue, fingerprint, message, count, neverTried, lastSeen }) => (
        <li key={`${queue}\n${fingerprint}`}>
          <a href={links.failure(queue, fingerprint)}>
            <span class="clipped">{message || fingerprint}</span>
            <b>{number(count)}</b>
            <small>
              {queue} · {neverTried > 0 && `${neverTried < count ? number(neverTried) : 'all'} never tried · `}
              <When at={lastSeen} />
            </small>
          </a>
        </li>
      ))}
    </ul>
  );
}

/** An alert on a failure group is left to that group's panel. */
export function standalone(alerts: Alert[]): Alert[] {
  return alerts.filter(({ fingerprint }) => fingerprint === undefined);
}

export function Alerts({ alerts }: { alerts: Alert[] }) {
  const list = (some: Alert[]) =>
    some.map((alert) => (
      <a key={alert.id} class="notice amber" href={linkOf(alert)}>
        <strong>
          {alert.queue}: {alert.message}
        </strong>
        <span>{alert.next}</span>
      </a>
    ));
  const all = standalone(alerts);
  const rest = all.slice(SHOWN_AT_FIRST);
  if (all.length === 0) return null;
  return (
    <section class="stack" aria-label="Alerts">
      {list(all.slice(0, SHOWN_AT_FIRST))}
      {rest.length > 0 && (
        <details>
          <summary>{counted(rest.length, 'more alert')}</summary>
          <div class="stack">{list(rest)}</div>
        </details>
      )}
    </section>
  );
}

function linkOf({ kind, queue, tenant, key }: Alert): string {
  if (kind === 'endpoint_disabled' && key) return links.endpoint(key, tenant);
  return kind === 'breaker_open' ? links.tab(queue, 'lanes') : links.queue(queue);
}
