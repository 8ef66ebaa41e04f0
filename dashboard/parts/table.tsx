import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { type Query, useResource, withQuery } from '../api.ts';
import { Loaded } from './states.tsx';

export type Column<Row> = [title: string, cell: (row: Row) => ComponentChildren, style?: 'number' | 'wide' | 'end'];

interface TableProps<Row> {
  rows: Row[];
  columns: (Column<Row> | false)[];
  keyOf(row: Row): string;
  empty: ComponentChildren;
}

/** On a phone each row becomes a block, whose cells carry their column's title. */
export function Table<Row>({ rows, columns, keyOf, empty }: TableProps<Row>) {
  if (rows.length === 0) return <>{empty}</>;
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {shown.map(([title, , style]) => (
              <th key={title} scope="col" class={style}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(([title, cell, style]) => (
                <td key={title} class={style} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

interface PagedProps<Page> {
  from: string;
  query?: Query;
  children(page: Page): ComponentChildren;
}

const PAGE_SIZE = 25;

export function Paged<Page extends { cursor?: string }>({ from, query, children }: PagedProps<Page>) {
  const search = withQuery(from, query ?? {});
  const [walked, setWalked] = useState<{ search: string; cursors: string[] }>({ search, cursors: [] });
  const cursors = walked.search === search ? walked.cursors : [];
  const page = useResource<Page>(withQuery(from, { ...query, limit: PAGE_SIZE, cursor: cursors.at(-1) }), 3000);
  const next = page.value?.cursor;
  const go = (to: string[]) => setWalked({ search, cursors: to });
  return (
    <>
      <Loaded from={page}>{children}</Loaded>
      {(next || cursors.length > 0) && (
        <nav class="pager" aria-label="Pages">
          <span>Page {cursors.length + 1}</span>
          <button type="button" disabled={cursors.length === 0} onClick={() => go(cursors.slice(0, -1))}>
            Previous
          </button>
          <button type="button" disabled={!next} onClick={() => next && go([...cursors, next])}>
            Next
          </button>
        </nav>
      )}
    </>
  );
}
