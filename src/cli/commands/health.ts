import type { Command } from 'commander';
import type { Client } from '../../client/client.ts';
import type { TenantScope } from '../../model/filter.ts';
import { DEPENDENCY_FAILED } from '../../model/job.ts';
import { clipped } from '../../model/text.ts';
import type { FailureDetails, Spread } from '../../operations/failure.ts';
import type { HealthOptions } from '../../operations/health.ts';
import type { FailureGroup, Health, QueueHealth } from '../../operations/report.ts';
import { type Cli, EXIT } from '../cli.ts';
import { pastMoment } from '../input/flags.ts';
import { errorText } from '../output/job-text.ts';
import { counted, lengthText, table } from '../output/table.ts';
import { printable } from '../output/terminal.ts';
import { TENANT_COLUMNS } from './tenants.ts';

export function registerHealth(program: Command, cli: Cli): void {
  program
    .command('health')
    .helpGroup('Operations:')
    .description('show counts, failures grouped by cause, and alerts')
    .option('--queue <name>', 'only this queue')
    .option('--tenant <name>', "only this tenant's jobs")
    .option('--since <time>', 'leave out failures before a time, or a duration ago, such as 2h', pastMoment)
    .option('--check', `exit with ${EXIT.checkFailed} if an alert is firing`)
    .action(async ({ check, ...scope }: HealthOptions & { check?: boolean }) => {
      if (scope.queue !== undefined) await cli.queue(scope.queue);
      const client = await cli.connect();
      const health = await client.health(scope);
      const revivable = cli.flags.json ? [] : await revivableGroups(client, health, scope);
      cli.print(health, () =>
        health.queues.length > 0 ? report(health, revivable, scope) : `Namespace '${client.namespace}' has no queues.`,
      );
      if (check && health.alerts.length > 0) process.exitCode = EXIT.checkFailed;
    });

  program
    .command('failure')
    .helpGroup('Operations:')
    .description('show one group of failures, and how it is spread over messages, tenants and lanes')
    .argument('<queue>')
    .argument('<fingerprint>', 'as health or show gives it')
    .option('--tenant <name>', "only this tenant's jobs")
    .action(async (name: string, fingerprint: string, scope: TenantScope) => {
      const details = await (await cli.queue(name)).failure(fingerprint, scope);
      cli.print(details, () => (details ? describeFailure(details) : 'No job has this failure now.'));
    });

  program
    .command('doctor')
    .helpGroup('Operations:')
    .description("check the store's settings, and say what to change")
    .option('--strict', `exit with ${EXIT.checkFailed} on a warning too, and not only on a danger`)
    .action(async ({ strict }: { strict?: boolean }) => {
      const findings = await (await cli.connect()).doctor();
      cli.print(findings, () =>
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

/** A job that is still retrying needs no command, and releasing one does not bypass its dependency. */
async function revivableGroups(client: Client, { failures }: Health, { tenant }: HealthOptions) {
  const revivable = async ({ queue, kind, code, fingerprint }: FailureGroup) => {
    if (kind === 'misconfigured') return code !== DEPENDENCY_FAILED;
    const scope = tenant === undefined ? {} : { tenant };
    const { jobs, cursor } = await client.queue(queue).list({ ...scope, fingerprint, state: 'dead', limit: 1 });
    return jobs.length > 0 || cursor !== undefined;
  };
  const groups: FailureGroup[] = [];
  for (const group of failures) if (await revivable(group)) groups.push(group);
  return groups;
}

function report({ queues, failures, alerts }: Health, revivable: FailureGroup[], { tenant }: HealthOptions): string[] {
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
    'latest error': (group) => clipped(errorText(group), 80),
  });
  const groups = failures.flatMap((group, at) => [
    rows[at] ?? '',
    ...(revivable.includes(group) ? recovery(group, tenant) : []),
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
  const waits = table(
    queues.flatMap(({ queue, waitingFor = [] }) => waitingFor.map((wait) => ({ queue, ...wait }))),
    { queue: (wait) => wait.queue, limit: (wait) => wait.limit, reason: (wait) => wait.reason },
  );
  const tenants = table(
    queues.flatMap(({ queue, closedTenants = [] }) => closedTenants.map((closed) => ({ queue, ...closed }))),
    { queue: (one) => one.queue, ...TENANT_COLUMNS },
  );
  const firing = alerts.flatMap(({ kind, queue, message, next }) => [
    `${kind}${queue && ` in ${queue}`}: ${message}`,
    `  ${next}`,
  ]);
  return [
    ...counts,
    ...section('Failures', heading ? [heading, ...groups] : []),
    ...section('Waiting for shared limits', waits),
    ...section('Closed tenants', tenants),
    ...section('Closed lanes', lanes),
    ...section('Left out', queues.flatMap(omissions)),
    ...(firing.length > 0 ? section('Alerts', firing) : ['', 'No alerts.']),
  ];
}

function describeFailure({ title, kind, count, atLeast, read, messages, tenants, lanes }: FailureDetails): string[] {
  const spread = <Value>(name: string, { distinct, top }: Spread<Value>, text: (value: Value) => string | undefined) =>
    section(
      distinct > top.length ? `${name}: the commonest ${top.length} of ${distinct}` : name,
      table(top, { jobs: (value) => value.count, [name]: (value) => clipped(text(value), 120) || '(none)' }).slice(1),
    );
  return [
    title,
    `${atLeast ? 'At least ' : ''}${counted(count, 'job')}, ${kind}.${read < count ? ` The newest ${read} are counted below.` : ''}`,
    ...spread('Messages', messages, ({ message }) => message),
    ...spread('Tenants', tenants, ({ tenant }) => tenant),
    ...spread('Lanes', lanes, ({ tenant, key }) => [tenant, key].filter(Boolean).join(' / ')),
  ];
}

function omissions({ queue, omitted }: QueueHealth): string[] {
  if (!omitted) return [];
  const { causes, jobs, closedLanes, closedTenants = 0, unreadCauses, unreadLanes } = omitted;
  return [
    causes > 0 && `${unreadCauses ? 'at least ' : ''}${counted(causes, 'smaller cause')}, with ${counted(jobs, 'job')}`,
    closedTenants > 0 && counted(closedTenants, 'closed tenant'),
    closedLanes > 0 && counted(closedLanes, 'closed lane'),
    unreadLanes && 'every lane after the first 10,000',
  ].flatMap((what) => (what ? `${queue}: ${what}` : []));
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
