import type { StoredJob } from '../../model/job.ts';
import type { Argument, Link } from './link.ts';
import type { Script } from './scripts.ts';
import { type JobsReply, readJobs } from './wire.ts';

const IDS_PER_READ = 500;

/** The braces are the cluster's hash tag: a queue's keys share a slot, and different queues spread over the shards. */
export function keyOf(...names: string[]): string {
  return `verdictq:{${names.map(encodeURIComponent).join(':')}}`;
}

/** One queue's keys on a link. */
export class QueueKeys {
  readonly link: Link;
  readonly prefix: string;

  constructor(link: Link, namespace: string, queue: string) {
    this.link = link;
    this.prefix = keyOf(namespace, queue);
  }

  run<Reply>(script: Script, given?: readonly Argument[]): Promise<Reply> {
    return this.link.run(script, this.prefix, given);
  }

  async get(ids: readonly string[]): Promise<(StoredJob | undefined)[]> {
    const jobs: (StoredJob | undefined)[] = [];
    for (let from = 0; from < ids.length; from += IDS_PER_READ) {
      jobs.push(...readJobs(await this.run<JobsReply>('get', ids.slice(from, from + IDS_PER_READ))));
    }
    return jobs;
  }

  /** Comes before every read that must take a due job for ready. */
  async promoteDue(): Promise<void> {
    while ((await this.run<number>('promote')) === 1);
  }
}
