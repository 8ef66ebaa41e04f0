import type { RecordWrite, StoredRecord } from '../contract.ts';
import type { Link } from './link.ts';

const PAGE = 200;

/** A namespace's records: a hash of `version`, a line feed and the value, with a sorted set of the keys beside it. */
export class RecordKeys {
  readonly #link: Link;
  readonly #prefix: string;

  constructor(link: Link, prefix: string) {
    this.#link = link;
    this.#prefix = prefix;
  }

  async get(keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
    const texts =
      keys.length > 0 ? await this.#link.ask((redis) => redis.hmget(`${this.#prefix}:records`, ...keys)) : [];
    return keys.map((key, at) => {
      const text = texts[at];
      return text ? { key, version: Number.parseInt(text, 10), value: text.slice(text.indexOf('\n') + 1) } : undefined;
    });
  }

  async put(writes: readonly RecordWrite[]): Promise<boolean[]> {
    const applied: boolean[] = [];
    for (let from = 0; from < writes.length; from += PAGE) {
      const given = writes
        .slice(from, from + PAGE)
        .flatMap(({ key, version, value }) => [key, version ?? '', value ?? '']);
      applied.push(...(await this.#link.run<number[]>('put-records', this.#prefix, given)).map(Boolean));
    }
    return applied;
  }

  async *scan(
    prefix: string,
    { after, reverse }: { after?: string; reverse?: boolean },
  ): AsyncGenerator<StoredRecord[]> {
    const index = `${this.#prefix}:record-keys`;
    // '~' sorts after every character of a key.
    const [low, high] = [prefix, `${prefix}~`];
    for (let from = after, full = true; full; ) {
      const keys = await this.#link.ask((redis) =>
        reverse
          ? redis.zrevrangebylex(index, `(${from ?? high}`, `(${low}`, 'LIMIT', 0, PAGE)
          : redis.zrangebylex(index, `(${from ?? low}`, `(${high}`, 'LIMIT', 0, PAGE),
      );
      const page = (await this.get(keys)).filter((record) => record !== undefined);
      if (page.length > 0) yield page;
      from = keys.at(-1);
      full = keys.length === PAGE;
    }
  }
}
