import type { StoredLane } from '../store/contract.ts';
import type { Context } from './context.ts';

const PAGE = 500;

export async function* everyLane(
  { store, patiently }: Context,
  queue: string,
  tenant?: string,
): AsyncGenerator<StoredLane> {
  for (let after: StoredLane | undefined, full = true; full; ) {
    const page = await patiently(() => store.lanes(queue, { tenant, after, limit: PAGE }));
    yield* page;
    after = page.at(-1);
    full = page.length === PAGE;
  }
}

/** Whether, across the fleet, nothing is running and nothing unpaused is ready. */
export async function isDrained(context: Context, queue: string): Promise<boolean> {
  const { store, patiently } = context;
  const { running, ready } = await patiently(() => store.count(queue, {}));
  if (running > 0) return false;
  if (ready === 0 || (await patiently(() => store.getControl(queue))).paused) return true;
  let paused = 0;
  for await (const lane of everyLane(context, queue)) {
    if (lane.ready > 0 && !lane.paused) return false;
    paused += lane.ready;
  }
  // Fewer means that some were claimed between the two reads.
  return paused >= ready;
}
