/** One value for each name, for as long as anything else refers to it. */
export class WeakCache<Value extends object> {
  readonly #make: (name: string) => Value;
  readonly #known = new Map<string, WeakRef<Value>>();
  readonly #collected = new FinalizationRegistry<string>((name) => {
    // The name may have a new value by now.
    if (!this.#known.get(name)?.deref()) this.#known.delete(name);
  });

  constructor(make: (name: string) => Value) {
    this.#make = make;
  }

  get(name: string): Value {
    const known = this.#known.get(name)?.deref();
    if (known) return known;
    const value = this.#make(name);
    this.#known.set(name, new WeakRef(value));
    this.#collected.register(value, name);
    return value;
  }

  values(): Value[] {
    return [...this.#known.values()].flatMap((reference) => reference.deref() ?? []);
  }
}
