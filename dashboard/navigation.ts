// The place is kept after the #, so that the server has one page to serve wherever it is mounted.
import { useEffect, useState } from 'preact/hooks';
import { path, type Query, withQuery } from './api.ts';

export interface Place {
  segments: string[];
  query: Record<string, string>;
}

export const links = {
  overview: '#/',
  endpoints: '#/endpoints',
  store: '#/store',
  queue: (queue: string) => path`#/queues/${queue}`,
  tab: (queue: string, tab: string, query: Query = {}) => withQuery(path`#/queues/${queue}/${tab}`, query),
  job: (queue: string, id: string) => path`#/queues/${queue}/jobs/${id}`,
  failure: (queue: string, fingerprint: string) => withQuery(path`#/queues/${queue}/failure`, { fingerprint }),
  endpoint: (id: string, tenant?: string) => withQuery(path`#/endpoints/${id}`, { tenant }),
  trail: (queue: string): [label: string, href: string][] => [
    ['Overview', '#/'],
    [queue, path`#/queues/${queue}`],
  ],
};

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [where = '', query] = hash.slice(1).split('?');
  return {
    segments: where.split('/').filter(Boolean).map(decode),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
