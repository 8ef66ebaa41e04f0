import { groupBy } from '../check-limits.ts';
import { digestOf } from '../script.ts';
import { commandOf, letterOf, SCHEDULES, TICK } from './script.ts';

/** How far behind the schedules may be when they are ended. */
const TICKS_LATE = 60_000;

export function checkExtras({ entries, jobs, commands, ticks, ticksUntil, inboxItems }) {
  const objections = [];
  const object = (rule, detail) => void objections.push({ rule, detail });
  const events = groupBy(
    entries.filter(({ name }) => name),
    ({ event }) => event,
  );
  const all = (event) => events.get(event) ?? [];
  const byName = (items) => {
    const groups = groupBy(items, ({ name }) => name);
    return (name) => groups.get(name) ?? [];
  };
  const deliveries = byName(jobs.filter(({ name }) => name));
  const allSucceeded = (some, count) => some.length === count && some.every(({ state }) => state === 'succeeded');

  const [items, mails] = [inboxItems, all('mailed')].map(byName);
  for (const { name } of all('letter added')) {
    const { to, file } = letterOf(name);
    const tries = mails(name);
    if (!allSucceeded(deliveries(name), 2) || !tries.some(({ does }) => does === 'accepts'))
      object('letter sent', `letter ${name} has the deliveries ${deliveries(name).map(({ state }) => state)}`);
    if (String(items(name).map(({ reader }) => reader)) !== to)
      object('one inbox item', `letter ${name} has ${items(name).length} items, and should have one for ${to}`);
    if (tries.some((one) => one.file !== digestOf(file))) object('file whole', `letter ${name} had another file`);
    const runs = [...groupBy(tries, ({ author, run }) => `${author}/${run}`).values()];
    if (runs.some(([first, ...later]) => later.length > 0 && first.does !== 'refuses'))
      object('failover', `letter ${name} went to the second provider, though the first may have sent it`);
    if (new Set(tries.map(({ message }) => message)).size > 1) object('failover', `letter ${name} had two ids`);
  }

  const [stored, ran] = [commands, all('command ran')].map(byName);
  for (const { name } of all('command added')) {
    const [job, ...copies] = stored(name);
    const { final } = commandOf(name);
    if (ran(name).some(({ code }) => code === null)) object('command has data', `command ${name} ran with no input`);
    const truthful = job?.end === final && (final !== 'succeeded' || ran(name).some(({ code }) => code === 0));
    // The command's flags cannot raise maxLosses, so the faults may use it up.
    if (copies.length > 0 || !(truthful || job?.end === 'dead/crashed'))
      object('exit code', `command ${name} is ${stored(name).map(({ end }) => end)}, and not ${final}`);
    else if (job.attempts < ran(name).length)
      object('attempts', `command ${name} has ${job.attempts} attempts and ran ${ran(name).length} times`);
  }

  const ticksOf = byName(ticks);
  for (const name of SCHEDULES) {
    const times = ticksOf(name)
      .map(({ dueAt }) => dueAt)
      .sort((one, other) => one - other);
    const odd = times.findIndex((at, n) => n > 0 && at - times[n - 1] !== TICK);
    if (odd > 0) object('one job a tick', `${name} has ticks ${times[odd] - times[odd - 1]} ms apart`);
    if (!(times.at(-1) > ticksUntil - TICKS_LATE)) object('one job a tick', `${name} stopped ticking`);
    if (!allSucceeded(ticksOf(name), times.length)) object('one job a tick', `${name} has a job that did not succeed`);
  }

  const arrivals = byName(all('replay reached').filter(({ unsigned }) => !unsigned));
  for (const { name } of all('replayed')) {
    if (!allSucceeded(deliveries(name), 1) || arrivals(name).length === 0)
      object('replayed once', `${name} has the deliveries [${deliveries(name).map(({ state }) => state)}]`);
  }
  return objections;
}
