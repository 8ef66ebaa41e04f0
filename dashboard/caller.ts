import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Caller } from './types.ts';

export const CallerContext = createContext<Caller>({ namespace: '', readOnly: true });

/** What to offer. The server decides what is allowed. */
export function useRights() {
  const { readOnly, tenant } = useContext(CallerContext);
  const seesFleet = tenant === undefined;
  return { writes: !readOnly, seesFleet, controls: seesFleet && !readOnly };
}
