import { expect, test } from 'vitest';
import { digestOf } from '../script.ts';
import { checkExtras } from './checker.ts';
import { commandOf, letterOf, SCHEDULES, TICK } from './script.ts';

const name = ['a', 'b', 'c', 'd', 'e', 'f'].find((one) => commandOf(one).exit === 0);

function brokenRules(spoil) {
  const { to, file } = letterOf(name);
  const evidence = {
    mails: [{ event: 'mailed', name, run: 1, message: 'm', does: 'accepts', file: digestOf(file) }],
    runs: [{ event: 'command ran', name, code: 0 }],
    arrivals: [{ event: 'replay reached', name: 'event' }],
    jobs: [name, name, 'event'].map((one) => ({ name: one, state: 'succeeded' })),
    commands: [{ name, end: 'succeeded', attempts: 1 }],
    ticks: SCHEDULES.flatMap((one) => [0, 1, 2].map((n) => ({ name: one, dueAt: n * TICK, state: 'succeeded' }))),
    ticksUntil: 3 * TICK,
    inboxItems: [{ name, reader: to }],
  };
  spoil(evidence);
  const added = ['letter added', 'command added'].map((event) => ({ event, name }));
  const entries = [...added, { event: 'replayed', name: 'event' }, evidence.mails, evidence.runs, evidence.arrivals];
  return checkExtras({ ...evidence, entries: entries.flat() }).map(({ rule }) => rule);
}

const repeat = (items, fields) => items.push({ ...items.at(-1), ...fields });

test('sound evidence draws no objection', () => {
  expect(brokenRules(() => {})).toEqual([]);
});

test.each([
  ['letter sent', 'a delivery is missing', ({ jobs }) => jobs.shift()],
  ['letter sent', 'no provider took it', ({ mails }) => mails.pop()],
  ['command has data', 'a command had no input', ({ runs }) => repeat(runs, { code: null })],
  ['one inbox item', 'an item has a copy', ({ inboxItems }) => repeat(inboxItems)],
  ['one inbox item', 'an item is missing', ({ inboxItems }) => inboxItems.pop()],
  ['file whole', 'a retry has another file', ({ mails }) => repeat(mails, { run: 2, file: 'other' })],
  ['failover', 'one run sent twice', ({ mails }) => repeat(mails)],
  ['failover', 'a retry has another id', ({ mails }) => repeat(mails, { run: 2, message: 'other' })],
  ['exit code', 'a command is lost', ({ commands }) => commands.pop()],
  ['exit code', 'a command succeeded without running', ({ runs }) => runs.pop()],
  ['attempts', 'a run is not counted', ({ runs }) => repeat(runs)],
  ['one job a tick', 'a tick has two', ({ ticks }) => repeat(ticks)],
  ['one job a tick', 'a tick has none', ({ ticks }) => ticks.splice(1, 1)],
  ['one job a tick', 'the ticks stopped', (evidence) => Object.assign(evidence, { ticksUntil: 100 * TICK })],
  ['replayed once', 'an event has two deliveries', ({ jobs }) => repeat(jobs)],
  ['replayed once', 'an event never arrived', ({ arrivals }) => arrivals.pop()],
])('the rule "%s" is broken when %s', (rule, _, spoil) => {
  expect(brokenRules(spoil)).toContain(rule);
});
