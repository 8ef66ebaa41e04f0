import type { StoredJob } from '../model/job.ts';
import type { Page, StoreFilter } from '../store/contract.ts';
import { isLastPage } from '../store/pages.ts';
import type { Context } from './context.ts';

/** The matching jobs, in pages that are not empty. `limit` is asked before each, and ends the listing with 0. */
export async function* jobPages(
  { store, withRetry }: Context,
  queue: string,
  filter: StoreFilter,
  { limit, after, reverse, tx }: Omit<Page, 'limit'> & { limit(): number; tx?: unknown },
): AsyncGenerator<StoredJob[]> {
  for (let page = { limit: limit(), after, reverse }; page.limit > 0; ) {
    const jobs = await withRetry(() => store.list(queue, filter, page, tx), tx);
    if (jobs.length > 0) yield jobs;
    if (isLastPage(jobs, page.limit)) return;
    page = { limit: limit(), after: jobs.at(-1)?.id, reverse };
  }
}
