import { createHash } from 'node:crypto';
import { VerdictqError } from '../model/errors.ts';
import { encodeJson } from '../model/json.ts';
import type { Store, StoredRecord } from './contract.ts';
import type { Patient } from './persist.ts';

/** The parts of a record's key, at most six. Any text will do; it cannot be read back from the key. */
export type Path = readonly string[];

export interface Versioned<Value> {
  value: Value;
  version: number;
  /** Where a scan can go on from. */
  cursor: string;
}

interface InTransaction {
  tx?: unknown;
}

const MAX_PART = 160;
const MAX_RACES = 200;

/** One kind of versioned JSON document, such as schedules or endpoints, under a root name. */
export class Records<Value> {
  readonly #store: Store;
  readonly #patiently: Patient;
  readonly #root: string;

  constructor({ store, patiently }: { store: Store; patiently: Patient }, root: string) {
    this.#store = store;
    this.#patiently = patiently;
    this.#root = root;
  }

  async get(path: Path, scope: InTransaction = {}): Promise<Versioned<Value> | undefined> {
    return (await this.getMany([path], scope))[0];
  }

  async getMany(paths: readonly Path[], { tx }: InTransaction = {}): Promise<(Versioned<Value> | undefined)[]> {
    const keys = paths.map((path) => this.#key(path));
    const found = await this.#patiently(() => this.#store.getRecords(keys, tx), tx);
    return found.map((record) => record && decode(record));
  }

  /** `null` deletes. With `version` (0 for none) it applies only over that version, and answers whether it did. */
  async put(
    path: Path,
    value: Value | null,
    { version, tx }: InTransaction & { version?: number } = {},
  ): Promise<boolean> {
    return (await this.putMany([{ path, value, version }], { tx }))[0] ?? false;
  }

  /** Each write stands alone. A call names a path at most once. */
  putMany(writes: readonly { path: Path; value: Value | null; version?: number }[], { tx }: InTransaction = {}) {
    const encoded = writes.map(({ path, value, version }) => ({
      key: this.#key(path),
      value: value === null ? null : encodeJson(value, this.#root),
      version,
    }));
    return this.#patiently(async (repeat) => {
      const applied = await this.#store.putRecords(encoded, tx);
      if (!repeat || applied.every(Boolean)) return applied;
      // The first send may have been applied, and then the stored value is this one.
      const stored = await this.#store.getRecords(encoded.map(({ key }) => key));
      return encoded.map(({ value }, at) => applied[at] || (stored[at]?.value ?? null) === value);
    }, tx);
  }

  /**
   * Reads, changes and writes until no other writer comes between. `change` gives the new value,
   * `null` to delete, or `undefined` to leave it. Answers with what is then stored.
   */
  async update(path: Path, change: (value: Value | undefined) => Value | null | undefined, { tx }: InTransaction = {}) {
    for (let races = 0; races < MAX_RACES; races++) {
      const stored = await this.get(path, { tx });
      const value = change(stored?.value);
      if (value === undefined) return stored?.value;
      if (await this.put(path, value, { version: stored?.version ?? 0, tx })) return value ?? undefined;
    }
    throw new VerdictqError('CONFLICT', `Other writers keep changing this record of ${this.#root}. Try again.`);
  }

  /** The records below `prefix`, in a stable order: that of the text, for parts of lower-case letters and digits. */
  async *scan(
    prefix: Path,
    range: InTransaction & { after?: string; reverse?: boolean } = {},
  ): AsyncGenerator<Versioned<Value>> {
    for await (const record of this.scanText(prefix, range)) yield decode(record);
  }

  /** As `scan`, for a caller that must go on past a record that it cannot read. */
  async *scanText(prefix: Path, { tx, after, reverse }: InTransaction & { after?: string; reverse?: boolean } = {}) {
    const start = `${this.#key(prefix)}.`;
    if (after !== undefined && !(after.startsWith(start) && /^[\w=.-]+$/.test(after))) {
      throw new VerdictqError(
        'INVALID_ARGUMENT',
        'cursor is not from this listing. Pass the one that the last page gave.',
      );
    }
    let from = after;
    const begin = () => this.#store.scanRecords(start, { after: from, reverse }, tx)[Symbol.asyncIterator]();
    let pages = begin();
    try {
      for (;;) {
        const page = await this.#patiently((repeat) => {
          if (repeat) pages = begin();
          return pages.next();
        }, tx);
        if (page.done) return;
        yield* page.value;
        from = page.value.at(-1)?.key;
      }
    } finally {
      await pages.return?.();
    }
  }

  #key(path: Path): string {
    return [this.#root, ...path].map(encodePart).join('.');
  }
}

function decode<Value>({ key, value, version }: StoredRecord): Versioned<Value> {
  return { value: JSON.parse(value), version, cursor: key };
}

/** Different texts give different parts, in an alphabet that every store takes as it is. */
function encodePart(part: string): string {
  const escaped = part.replace(/[^\w-]/g, (unit) => `=${unit.charCodeAt(0).toString(16).padStart(4, '0')}`) || '=';
  if (escaped.length <= MAX_PART) return escaped;
  return `${escaped.slice(0, 100)}==${createHash('sha256').update(escaped).digest('base64url')}`;
}
