interface Turn<Item, Result> {
  items: Set<Item>;
  result: Promise<Result>;
}

/**
 * Lets concurrent callers with one key share a call. Each joins a call that has yet to begin, never one that is
 * under way, so unlike a cache it sees every write that was acknowledged before it asked.
 */
export class SharedCalls<Result, Item = never> {
  readonly #call: (key: string, items: Item[]) => Promise<Result>;
  readonly #boarding = new Map<string, Turn<Item, Result>>();
  readonly #latest = new Map<string, Promise<Result>>();

  constructor(call: (key: string, items: Item[]) => Promise<Result>) {
    this.#call = call;
  }

  join(key: string, item?: Item): Promise<Result> {
    const turn = this.#boarding.get(key) ?? this.#open(key);
    if (item !== undefined) turn.items.add(item);
    return turn.result;
  }

  #open(key: string): Turn<Item, Result> {
    const items = new Set<Item>();
    const begin = () => {
      this.#boarding.delete(key);
      return this.#call(key, [...items]);
    };
    const result: Promise<Result> = (this.#latest.get(key) ?? Promise.resolve()).then(begin, begin).finally(() => {
      if (this.#latest.get(key) === result) this.#latest.delete(key);
    });
    this.#latest.set(key, result);
    this.#boarding.set(key, { items, result });
    return { items, result };
  }
}
