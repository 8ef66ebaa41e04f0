import { invalid, VerdictqError } from '../model/errors.ts';
import { type JobOptions, jobOptions } from '../model/new-job.ts';
import { check, name as queueName } from '../model/options.ts';
import { Input } from './input.ts';
import { detectFormat, type FileFormat, type Reading, readJobs, toJob } from './job-file.ts';
import type { Shell } from './shell.ts';
import { counted } from './table.ts';

export interface AddFlags extends JobOptions {
  data?: string;
  format?: FileFormat;
  withOptions?: boolean;
  dryRun?: boolean;
}

export async function add(shell: Shell, queue: string, file: string | undefined, flags: AddFlags): Promise<void> {
  const { data, format, withOptions = false, dryRun, ...shared } = flags;
  check(queueName, queue, `A queue's name`);
  check(jobOptions, shared, 'add');
  const rehearsed = (count: number) =>
    shell.print({ count, dryRun }, () => `Found ${counted(count, 'job')} and no fault. Nothing was added.`);

  if (data !== undefined) {
    if (file !== undefined) throw invalid('Give a file or --data, not both.');
    const { data: value, ...given } = toJob({ text: data }, '--data', { shared, withOptions });
    if (dryRun) return rehearsed(1);
    const { id, added } = await (await shell.connect({ create: true })).queue(queue).add(value, given);
    return shell.print({ id, added }, () =>
      added ? `Added job ${id}.` : `Added nothing: job ${id} is there already.`,
    );
  }

  if (shared.idempotencyKey !== undefined || shared.unique !== undefined) {
    throw invalid(
      `One --idempotency-key or --unique for a whole file would drop every job but the first. Give each its own, with --with-options.`,
    );
  }
  const input = await Input.open(file);
  try {
    const reading = { format: format ?? (await detectFormat(input)), shared, withOptions };
    const { count, first } = await checkAll(shell, input, reading);
    if (count === 1 && Array.isArray(first) && !format && reading.format === 'lines') {
      shell.note(
        `By its name, ${input.name} is one line and so one job. For a job from each item, say --format array.`,
      );
    }
    if (dryRun) return rehearsed(count);
    const added = await addAll(shell, queue, input, reading);
    const duplicates = count - added;
    const rest = duplicates > 0 ? ` Left out ${counted(duplicates, 'duplicate')}.` : '';
    shell.print({ added, duplicates }, () => `Added ${counted(added, 'job')} to ${queue}.${rest}`);
  } finally {
    await input.close();
  }
}

async function checkAll(shell: Shell, input: Input, reading: Reading): Promise<{ count: number; first: unknown }> {
  let count = 0;
  let first: unknown;
  try {
    for await (const { jobs } of readJobs(input, reading)) {
      first ??= jobs[0]?.data;
      count += jobs.length;
      shell.progress.update('Checking', count, input.fraction);
    }
  } catch (error) {
    throw error instanceof VerdictqError ? new VerdictqError(error.code, `${error.message} Nothing was added.`) : error;
  }
  return { count, first };
}

/** Answers how many jobs were new. If it cannot finish, its error says where to take up the file. */
async function addAll(shell: Shell, name: string, input: Input, reading: Reading): Promise<number> {
  const queue = (await shell.connect({ create: true })).queue(name);
  let stopped = false;
  void shell.stopRequested().then(() => {
    stopped = true;
  });
  let added = 0;
  let soFar = 'No job is known to be added.';
  for await (const { jobs, upTo } of readJobs(input, reading)) {
    if (stopped) throw new VerdictqError('CLOSED', `Stopped by a signal. ${soFar}`);
    const answers = await queue.addMany(jobs).catch((error) => {
      if (!(error instanceof VerdictqError)) throw error;
      throw new VerdictqError(error.code, `${error.message} ${soFar} Those as far as ${upTo} may be.`);
    });
    added += answers.filter((answer) => answer.added).length;
    soFar = `The jobs as far as ${upTo} are added.`;
    shell.progress.update('Adding', added, input.fraction);
  }
  return added;
}
