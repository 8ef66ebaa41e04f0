import type { Command } from 'commander';
import { clipped } from '../model/text.ts';
import type { HealthOptions } from '../operations/health.ts';
import type { FailureGroup, Health } from '../operations/report.ts';
import { pastMoment } from './flags.ts';
import { errorText } from './job-text.ts';
import { EXIT, type Shell } from './shell.ts';
import { lengthText, table } from './table.ts';
import { printable } from './terminal.ts';

export function registerHealth(program: Command, shell: Shell): void {
  program
    .command('health')
    .helpGroup('Operations:')
    .description('show counts, failures grouped by cause, and alerts')
    .option('--queue <name>', 'only this queue')
    .option('--tenant <name>', "only this tenant's jobs")
    .option('--since <time>', 'leave out failures before a time, or a duration ago, such as 2h', pastMoment)
    .option('--check', `exit with ${EXIT.checkFailed} if an alert is firing`)
    .action(async ({ check, ...scope }: HealthOptions & { check?: boolean }) => {
      if (scope.queue !== undefined) await shell.queue(scope.queue);
      const client = await shell.connect();
      const health = await client.health(scope);
      shell.print(health, () =>
        health.queues.length > 0 ? report(health, scope) : `Namespace '${client.namespace}' has no queues.`,
      );
      if (check && health.alerts.length > 0) process.exitCode = EXIT.checkFailed;
    });

  program
    .command('doctor')
    .helpGroup('Operations:')
    .description("check the store's settings, and say what to change")
    .option('--strict', `exit with ${EXIT.checkFailed} on a warning too, and not only on a danger`)
    .action(async ({ strict }: { strict?: boolean }) => {
      const findings = await (await shell.connect()).doctor();
      shell.print(findings, () =>
        findings.flatMap(({ level, check, message, fix }) => [
          `${level.padEnd(7)}  ${check}: ${message}`,
          ...(fix ? [`${' '.repeat(7)}  Fix: ${fix}`] : []),
        ]),
      );
      if (findings.some(({ level }) => level === 'danger' || (strict && level === 'warning'))) {
        process.exitCode = EXIT.checkFailed;
      }
    });
}

function report({ queues, failures, alerts }: Health, { tenant }: HealthOptions): string[] {
  const counts = table(queues, {
    queue: ({ queue, paused }) => (paused ? `${queue} (paused)` : queue),
    ready: ({ counts }) => counts.ready,
    scheduled: ({ counts }) => counts.scheduled,
    running: ({ counts }) => counts.running,
    succeeded: ({ counts }) => counts.succeeded,
    dead: ({ counts }) => counts.dead,
    parked: ({ counts }) => counts.parked,
    suppressed: ({ counts }) => counts.suppressed || undefined,
    cancelled: ({ counts }) => counts.cancelled || undefined,
    workers: ({ workers }) => workers?.length,
    'runs/s': ({ throughput }) => Number(throughput.perSecond.toFixed(1)),
    'oldest ready': ({ oldestReadyAge: age }) => (age === undefined ? age : lengthText(age, { rounded: true })),
  });
  const [heading, ...rows] = table(failures, {
    queue: (group) => group.queue,
    kind: (group) => group.kind,
    jobs: (group) => group.count,
    'never tried': (group) => group.neverTried,
    'last seen': (group) => group.lastSeen,
    error: (group) => clipped(errorText(group), 80),
  });
  // A job that is still retrying needs no command.
  const revivable = ({ queue: name, kind }: FailureGroup) =>
    kind === 'misconfigured' || queues.some(({ queue, counts }) => queue === name && counts.dead > 0);
  const groups = failures.flatMap((group, at) => [
    rows[at] ?? '',
    ...(revivable(group) ? recovery(group, tenant) : []),
  ]);
  const lanes = table(
    queues.flatMap(({ queue, closedLanes }) => closedLanes.map((lane) => ({ queue, ...lane }))),
    {
      queue: (lane) => lane.queue,
      tenant: (lane) => lane.tenant,
      key: (lane) => clipped(lane.key, 60),
      ready: (lane) => lane.ready,
      closed: (lane) => lane.closed,
      until: (lane) => lane.closedUntil,
    },
  );
  const firing = alerts.flatMap(({ kind, queue, message, next }) => [`${kind} in ${queue}: ${message}`, `  ${next}`]);
  return [
    ...counts,
    ...section('Failures', heading ? [heading, ...groups] : []),
    ...section('Closed lanes', lanes),
    ...(firing.length > 0 ? section('Alerts', firing) : ['', 'No alerts.']),
  ];
}

/** A command to paste. A fingerprint is made of an error's text, so it is quoted, and left out if it cannot be shown. */
function recovery({ queue, kind, fingerprint }: FailureGroup, tenant: HealthOptions['tenant']): string[] {
  if (printable(fingerprint) !== fingerprint) return [];
  const move = kind === 'misconfigured' ? 'release' : 'redrive';
  const words = [move, queue, ...(tenant ? ['--tenant', tenant] : []), '--fingerprint', fingerprint, '--dry-run'];
  const quoted = words.map((word) => (/^[\w.:/-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`));
  return [`  verdictq ${quoted.join(' ')}`];
}

function section(title: string, lines: string[]): string[] {
  return lines.length > 0 ? ['', title, ...lines.map((line) => `  ${line}`)] : [];
}
