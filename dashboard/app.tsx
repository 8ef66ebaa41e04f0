import { useEffect, useRef } from 'preact/hooks';
import { useResource } from './api.ts';
import { CallerContext } from './caller.ts';
import { links, type Place, usePlace } from './navigation.ts';
import { EndpointPage } from './pages/endpoint.tsx';
import { EndpointsPage } from './pages/endpoints.tsx';
import { FailurePage } from './pages/failure.tsx';
import { JobPage } from './pages/job.tsx';
import { OverviewPage } from './pages/overview.tsx';
import { QueuePage } from './pages/queue.tsx';
import { SignIn } from './pages/sign-in.tsx';
import { StorePage } from './pages/store.tsx';
import { Confirmations } from './parts/confirm.tsx';
import { Empty, Loaded } from './parts/states.tsx';
import { TopBar } from './parts/top-bar.tsx';
import type { Caller } from './types.ts';

export function App() {
  const { value, error } = useResource<Caller>('/me', 5000);
  const place = usePlace();
  const page = place.segments.join('/');
  const main = useRef<HTMLElement>(null);
  const shown = useRef(page);
  useEffect(() => {
    if (shown.current === page) return;
    shown.current = page;
    // As after a real page load, the keyboard and a screen reader start at the new content.
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  if (error?.status === 401) return <SignIn />;
  return (
    <>
      <TopBar caller={value} section={place.segments[0]} />
      <main ref={main} tabIndex={-1}>
        <Loaded from={value ? { value } : { error }}>
          {(caller) => (
            <CallerContext.Provider value={caller}>
              <Confirmations>
                <Page key={page} {...place} />
              </Confirmations>
            </CallerContext.Provider>
          )}
        </Loaded>
      </main>
    </>
  );
}

function Page({ segments: [section, name, tab, id], query }: Place) {
  if (section === undefined) return <OverviewPage />;
  if (section === 'store') return <StorePage />;
  if (section === 'endpoints') return name ? <EndpointPage id={name} tenant={query.tenant} /> : <EndpointsPage />;
  if (section === 'queues' && name) {
    if (tab === 'jobs' && id) return <JobPage queue={name} id={id} />;
    if (tab === 'failure' && query.fingerprint) return <FailurePage queue={name} fingerprint={query.fingerprint} />;
    return <QueuePage queue={name} tab={tab} query={query} />;
  }
  return (
    <Empty title="There is no such page">
      <a href={links.overview}>Go to the overview</a>
    </Empty>
  );
}
