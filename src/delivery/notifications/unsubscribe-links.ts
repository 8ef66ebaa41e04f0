import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { matches } from '../pattern.ts';
import type { Outbox } from './outbox.ts';
import type { Recipient } from './recipient.ts';
import { withRule } from './rules.ts';

export interface OptOut {
  tenant: string;
  recipient: string;
  channel: string;
  topics: string[];
}

/** The link goes in a mail header, whose lines end at 998 characters. */
const MAX_TOPICS_LENGTH = 200;

/** Links that let their holder opt one recipient out, and nothing else. They do not expire. */
export class UnsubscribeLinks {
  readonly #outbox: Outbox;
  #key: string | undefined;

  constructor(outbox: Outbox) {
    this.#outbox = outbox;
  }

  async urlFor({ tenant = '', id }: Recipient, channel: string, topics: string[]): Promise<string | undefined> {
    const { unsubscribeUrl, records } = this.#outbox;
    if (!unsubscribeUrl || topics.length === 0) return undefined;
    // The key is in the store, so that every process has it with nothing to configure.
    this.#key ??= await records.linkKey.update([''], (key) => (key ? undefined : randomBytes(32).toString('base64')));
    const claim = Buffer.from(JSON.stringify([tenant, id, channel, ...shortened(topics)])).toString('base64url');
    const url = new URL(unsubscribeUrl);
    url.searchParams.set('token', `${claim}.${this.#signature(claim)}`);
    return url.href;
  }

  /** `undefined` if this store did not make the token. */
  async read(token: string): Promise<OptOut | undefined> {
    const [, claim = '', signature] = /^([\w-]+)\.([\w-]{22})$/.exec(token) ?? [];
    if (!signature) return undefined;
    this.#key ??= (await this.#outbox.records.linkKey.get(['']))?.value;
    if (!this.#key || !timingSafeEqual(Buffer.from(signature), Buffer.from(this.#signature(claim)))) return undefined;
    const [tenant, recipient, channel, ...topics] = JSON.parse(Buffer.from(claim, 'base64url').toString());
    return { tenant, recipient, channel, topics };
  }

  /** It is never refused for the limit on preferences. */
  async apply({ tenant, recipient, channel, topics }: OptOut): Promise<void> {
    await this.#outbox.records.preferences.update([tenant, recipient], (rules = []) => {
      // An opt-out of a pattern would lose to a narrower opt-in.
      const covered = (topic: string) => topics.some((wider) => matches(wider, topic));
      const optedIn = rules.flatMap(({ enabled, topic }) => (enabled && covered(topic) ? topic : []));
      return [...topics, ...optedIn].reduce((all, topic) => withRule(all, { topic, channel, enabled: false }), rules);
    });
  }

  #signature(claim: string): string {
    return createHmac('sha256', this.#key ?? '')
      .update(claim)
      .digest('base64url')
      .slice(0, 22);
  }
}

/** Topics that are too many to name become patterns of their first words, as many as fit. */
function shortened(topics: string[]): string[] {
  const all = [...new Set(topics)].map((topic) => topic.split('.'));
  for (let kept = Math.max(...all.map(({ length }) => length)); ; kept--) {
    const patterns = all.map((words) => (words.length > kept ? [...words.slice(0, kept), '*'] : words).join('.'));
    const distinct = [...new Set(patterns)];
    if (distinct.join().length <= MAX_TOPICS_LENGTH) return distinct;
  }
}
