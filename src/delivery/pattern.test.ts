import { expect, test } from 'vitest';
import { matches } from './pattern.ts';

test.for([
  ['*', 'a.b.c', true],
  ['invoice.paid', 'invoice.paid', true],
  ['invoice', 'invoice.paid', false],
  ['invoice.*', 'invoice.paid', true],
  ['invoice.*', 'invoice.payment.failed', true],
  ['invoice.*', 'invoice', false],
  ['invoice.*', 'invoices.paid', false],
  ['*.paid', 'invoice.paid', true],
  ['*.paid', 'invoice.part.paid', false],
  ['a.*.c', 'a.b.c.d', false],
])('%s against %s is %s', ([pattern, name, expected]) => {
  expect(matches(pattern, name)).toBe(expected);
});
