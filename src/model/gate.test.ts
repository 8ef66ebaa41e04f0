import fc from 'fast-check';
import { expect, test } from 'vitest';
import { admit, allowance, closure, NO_LIMITS, openGate, shares } from './gate.ts';

const seeded = { seed: 7, numRuns: 300 };

test('shares are what dealing one at a time would give', () => {
  const dealing = fc.property(fc.array(fc.nat(9), { maxLength: 8 }), fc.nat(40), (capacities, slots) => {
    const dealt = capacities.map(() => 0);
    for (let round = 0, left = slots; round < 9; round++) {
      for (const [lane, capacity] of capacities.entries()) if (dealt[lane] < capacity && left-- > 0) dealt[lane]++;
    }
    expect(shares(capacities, slots)).toEqual(dealt);
  });
  fc.assert(dealing, seeded);
});

test('no stretch of a period has more starts than the rate allows, and the gate stays small', () => {
  const steps = fc.array(fc.tuple(fc.nat(120), fc.integer({ min: 1, max: 5 })), { maxLength: 200, size: 'max' });
  const starting = fc.property(fc.integer({ min: 1, max: 60 }), steps, (rateLimit, steps) => {
    const [gate, limits, starts] = [openGate(), { ...NO_LIMITS, rateLimit, ratePer: 1000 }, []];
    let now = 1;
    for (const [pause, wanted] of steps) {
      now += pause;
      const runs = Math.min(wanted, allowance(gate, limits, now));
      if (runs > 0) admit(gate, limits, runs, now);
      else expect(closure(gate, limits, now).until).toBeGreaterThan(now);
      starts.push(...Array(runs).fill(now));
      expect(gate.starts.length).toBeLessThanOrEqual(17);
    }
    expect(starts.every((start, at) => at < rateLimit || start - starts[at - rateLimit] >= 1000)).toBe(true);
  });
  fc.assert(starting, seeded);
});
