import { useLayoutEffect, useState } from 'preact/hooks';
import { token } from '../api.ts';
import { links } from '../navigation.ts';
import type { Caller } from '../types.ts';
import { Badge } from './text.tsx';

const THEME = 'verdictq theme';

export function Brand() {
  return (
    <a class="brand" href={links.overview}>
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <rect width="24" height="24" rx="6" />
        <path d="m6.5 11 4 6 7-10" />
      </svg>
      verdictq
    </a>
  );
}

export function TopBar({ caller, section }: { caller: Caller | undefined; section: string | undefined }) {
  const link = (label: string, href: string, current: boolean) => (
    <a href={href} aria-current={current ? 'page' : undefined}>
      {label}
    </a>
  );
  return (
    <header class="top">
      <Brand />
      <nav class="tabs" aria-label="Sections">
        {link('Overview', links.overview, section === undefined || section === 'queues')}
        {link('Endpoints', links.endpoints, section === 'endpoints')}
        {caller && caller.tenant === undefined && link('Store', links.store, section === 'store')}
      </nav>
      <div class="actions">
        {caller && <Badge tone="grey">{caller.tenant ? `tenant ${caller.tenant}` : caller.namespace}</Badge>}
        {caller?.readOnly && <Badge tone="grey">read-only</Badge>}
        <ThemeSwitch />
        {token.get() !== null && (
          <button type="button" class="quiet" onClick={() => token.set(null)}>
            Sign out
          </button>
        )}
      </div>
    </header>
  );
}

/** Follows the system until it is first used. */
function ThemeSwitch() {
  const [theme, setTheme] = useState(localStorage.getItem(THEME));
  useLayoutEffect(() => {
    if (theme) document.documentElement.dataset.theme = theme;
  }, [theme]);
  function toggle() {
    const dark = theme ? theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    localStorage.setItem(THEME, dark ? 'light' : 'dark');
    setTheme(localStorage.getItem(THEME));
  }
  return (
    <button type="button" class="quiet icon" aria-label="Switch between light and dark" onClick={toggle}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.25" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 2a6 6 0 0 1 0 12z" fill="currentColor" />
      </svg>
    </button>
  );
}
