import { constants } from 'node:os';
import { MAX_NOTE_BYTES, MAX_RESULT_BYTES } from '../../../model/history.ts';
import { classified, outcomeOf } from '../../../model/outcome.ts';
import { Snooze } from '../../../model/verdict.ts';
import type { RunningJob } from '../../../worker/active-job.ts';
import type { ActiveJob } from '../../../worker/handler.ts';
import { fromStorable } from '../../../worker/isolation/child/messages.ts';
import { crash } from '../../../worker/isolation/crash.ts';
import type { Exit, ProcessGroups } from '../../../worker/isolation/process-groups.ts';
import { parseExactly } from '../../input/exact-json.ts';

/** 65 and 78 are EX_DATAERR and EX_CONFIG of sysexits.h. With 126 and 127, a shell says that it could not run a command. */
const VERDICTS: Record<number, string> = {
  65: 'permanent',
  78: 'undeliverable',
  79: 'suppressed',
  80: 'snoozed',
  126: 'undeliverable',
  127: 'undeliverable',
};

/** Leaves room in an error's message for what JSON must escape. */
const MAX_MESSAGE = 1500;

/** Runs a shell command for one job. Nothing of the job is on its command line. */
export async function exec(
  groups: ProcessGroups,
  command: string,
  killAfter: number,
  job: RunningJob,
): Promise<unknown> {
  const input = (job.bundle?.jobs ?? [job]).map(({ data }) => `${JSON.stringify(data)}\n`).join('');
  const group = groups.startCommand(command, input, { ...process.env, ...variables(job) });
  const { stdout, stderr } = group.leader;
  let aborted: Error | undefined;
  job.whenAborted((reason) => {
    aborted = reason;
    group.terminate(killAfter);
  });

  const output: Buffer[] = [];
  let outputBytes = 0;
  stdout?.on('data', (chunk: Buffer) => {
    outputBytes += chunk.length;
    if (outputBytes <= MAX_RESULT_BYTES) output.push(chunk);
  });
  const errors = new ErrorOutput(job.log);
  stderr?.setEncoding('utf8').on('data', (text: string) => errors.add(text));

  const exit = await group.ended;
  const said = errors.end();
  // The machine has no process, file descriptor or shell to give, which is not the job's fault.
  if (exit.error)
    throw new Snooze('5s', { reason: `The command did not start`, code: 'not_started', cause: exit.error });
  const result =
    outputBytes > MAX_RESULT_BYTES ? dropped('is over the limit of 192 KiB') : resultOf(Buffer.concat(output));
  if (exit.code === 0) return result;
  if (aborted) throw aborted;
  const signal = signalOf(exit);
  if (!signal) throw failure(exit, said, result);
  job.lose(crash('The command', { signal }, said && `: ${said}`));
  return undefined;
}

/** Every one is set, so that none is inherited from a command that started this worker. */
function variables(job: ActiveJob): Record<string, string> {
  return {
    VERDICTQ_JOB_ID: job.id,
    VERDICTQ_JOB_QUEUE: job.queue,
    VERDICTQ_JOB_ATTEMPT: String(job.attempt),
    VERDICTQ_JOB_ATTEMPTS_LEFT: String(job.attemptsLeft),
    VERDICTQ_JOB_TENANT: job.tenant ?? '',
    VERDICTQ_JOB_KEY: job.key ?? '',
    VERDICTQ_JOB_GROUP: job.group ?? '',
    VERDICTQ_JOB_UNIQUE: job.unique ?? '',
    VERDICTQ_JOB_IDEMPOTENCY_KEY: job.idempotencyKey ?? '',
    VERDICTQ_JOB_BUNDLE_ID: job.bundle?.id ?? '',
  };
}

/** JSON if it is that, and otherwise text. */
function resultOf(bytes: Buffer): unknown {
  let text: string;
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r?\n$/, '');
  } catch {
    return dropped('is not UTF-8');
  }
  try {
    return parseExactly(text, 'The output');
  } catch {
    return text || undefined;
  }
}

function dropped(reason: string): unknown {
  return fromStorable({ refusal: `the command's output ${reason}.` });
}

/** A shell whose command was killed exits with 128 and the signal's number. */
function signalOf({ code, signal }: Exit): NodeJS.Signals | undefined {
  const [name] = Object.entries(constants.signals).find(([, number]) => code === 128 + number) ?? [];
  return signal ?? (name as NodeJS.Signals | undefined);
}

/** The exit code gives the verdict, and an object on standard output may give the rest of a mark. */
function failure(exit: Exit, said: string, output: unknown): Error {
  const error = crash('The command', exit);
  if (said) error.message = said;
  const verdict = VERDICTS[exit.code ?? 0] ?? 'transient';
  const mark = classified(outcomeOf(error), { ...(typeof output === 'object' && output), verdict });
  const { retryAfter, holdLane, sent } = mark ?? {};
  return Object.assign(error, { verdict, code: mark?.error?.code, retryAfter, holdLane, sent });
}

/** Makes standard error the run's log, and keeps its end, however much there is. */
class ErrorOutput {
  readonly #log: (line: string) => void;
  #line = '';
  #tail = '';

  constructor(log: (line: string) => void) {
    this.#log = log;
  }

  add(text: string): void {
    this.#tail = (this.#tail + text).slice(-MAX_MESSAGE);
    // The log keeps no more than this of what is said at once.
    const lines = (this.#line + text).slice(-2 * MAX_NOTE_BYTES).split(/\r?\n/);
    this.#line = lines.pop() ?? '';
    for (const line of lines) this.#log(line);
  }

  end(): string {
    if (this.#line) this.#log(this.#line);
    return Buffer.from(this.#tail)
      .subarray(-MAX_MESSAGE)
      .toString()
      .replace(/^\uFFFD+/, '')
      .replaceAll('\r\n', '\n')
      .trim();
  }
}
