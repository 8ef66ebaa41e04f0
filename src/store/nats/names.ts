import { createHash } from 'node:crypto';

/** A stream's name is also a folder's, and some file systems do not tell capitals from small letters. */
const PLAIN = /^[a-z0-9-]{1,64}$/;

/** The streams and subjects of one namespace. */
export class Names {
  /** The stream of the namespace's records, format and clock. */
  readonly stream: string;
  readonly #root: string;

  constructor(namespace: string) {
    this.stream = `verdictq_${token(namespace)}`;
    this.#root = `verdictq.${token(namespace)}`;
  }

  get format(): string {
    return `${this.#root}.format`;
  }

  get clock(): string {
    return `${this.#root}.clock`;
  }

  /** Matches a subject of each queue's stream. */
  get everyQueue(): string {
    return `${this.#root}.log.*.holder`;
  }

  record(key: string): string {
    return `${this.#root}.record.${key}`;
  }

  queue(name: string): QueueNames {
    const queue = token(name);
    return {
      name,
      stream: `${this.stream}_${queue}`,
      log: `${this.#root}.log.${queue}`,
      call: `${this.#root}.call.${queue}`,
      standby: `${this.#root}.standby.${queue}`,
      wake: `${this.#root}.wake.${queue}`,
    };
  }

  /** The name of the queue that a stream belongs to, if the stream's own name spells it. */
  queueOf(stream: string): string | undefined {
    const queue = stream.slice(this.stream.length + 1);
    return PLAIN.test(queue) ? queue : undefined;
  }
}

export interface QueueNames {
  name: string;
  stream: string;
  /** Followed by the kind of entry. The stream keeps these subjects and none of the others. */
  log: string;
  /** Followed by a holder's term. */
  call: string;
  standby: string;
  wake: string;
}

/** A plain name stands for itself. Any other is its likeness and a digest, which no plain name can equal. */
function token(name: string): string {
  if (PLAIN.test(name)) return name;
  const likeness = name.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return `${likeness.slice(0, 32)}=${createHash('sha256').update(name).digest('hex').slice(0, 24)}`;
}
