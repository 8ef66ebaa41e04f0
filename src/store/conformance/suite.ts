import { describe } from 'vitest';
import { adding } from './adding.ts';
import { bundles } from './bundles.ts';
import { claiming } from './claiming.ts';
import { drive } from './fixture.ts';
import { lanes } from './lanes.ts';
import { randomOperations } from './random-operations.ts';
import { reading } from './reading.ts';
import { records } from './records.ts';
import { writing } from './writing.ts';

/**
 * Holds a store to the contract. `factory()` makes an empty place and gives `open(namespaceSuffix?)`,
 * which opens one more connection to it and closes that when the test ends.
 */
export function conformance(factory) {
  const fresh = async () => {
    const open = await factory();
    return { ...drive(await open()), open };
  };
  for (const [name, part] of Object.entries({
    adding,
    claiming,
    writing,
    lanes,
    bundles,
    reading,
    records,
    randomOperations,
  })) {
    describe(name, () => part(fresh));
  }
}
