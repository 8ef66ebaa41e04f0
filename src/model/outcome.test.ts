import { expect, test } from 'vitest';
import { classified, outcomeOf } from './outcome.ts';
import { PermanentFailure, TransientFailure } from './verdict.ts';

const foreign = (fields) => Object.assign(new Error('Foreign'), fields);

test('the outermost mark wins', () => {
  expect(outcomeOf(new TransientFailure('Outer', { cause: new PermanentFailure('Inner') })).verdict).toBe('transient');
});

test('retryAfter, holdLane and sent are read only beside a mark, and code from any error', () => {
  const fields = { retryAfter: 30, holdLane: true, sent: 'yes', code: 429 };
  expect(outcomeOf(foreign(fields))).toMatchObject({
    retryAfter: undefined,
    holdLane: undefined,
    sent: undefined,
    error: { code: '429' },
  });
  expect(outcomeOf(foreign({ ...fields, cause: foreign({ verdict: 'transient' }) })).retryAfter).toBeUndefined();
  expect(outcomeOf(foreign({ ...fields, verdict: 'transient' }))).toMatchObject({
    retryAfter: 30,
    holdLane: true,
    sent: 'yes',
  });
});

test('a verdict that only the engine may give is no mark', () => {
  for (const verdict of ['succeeded', 'lost', 'guilty'])
    expect(outcomeOf(foreign({ verdict })).verdict).toBe('transient');
});

test('a cycle of causes ends', () => {
  const error = foreign({});
  error.cause = error;
  expect(outcomeOf(error).error.message).toBe('Foreign');
});

test('classify may answer with a word or an object, and with nothing else', () => {
  const outcome = outcomeOf(new PermanentFailure('No', { code: 'own' }));
  expect(classified(outcome, 'transient')).toMatchObject({ verdict: 'transient', error: { code: 'own' } });
  expect(classified(outcome, { verdict: 'transient', retryAfter: '2s', code: 'new' })).toMatchObject({
    retryAfter: 2000,
    error: { code: 'new' },
  });
  for (const answer of ['lost', {}, Promise.resolve('permanent'), 3])
    expect(classified(outcome, answer)).toBeUndefined();
});
