import { DiscardPolicy, StorageType, type StreamInfo } from '@nats-io/jetstream';
import type { Finding } from '../contract.ts';
import type { Namespace } from './namespace.ts';

const OLDEST_TESTED = '2.9.10';
/** Compaction writes a second copy of the live jobs before it drops anything. */
const ROOM_NEEDED = 0.5;

export async function diagnose(namespace: Namespace): Promise<Finding[]> {
  const { link, names } = namespace;
  const own = [names.stream, ...(await namespace.queueStreams())];
  const infos = await Promise.all(own.map((name) => link.ask(({ streams }) => streams.info(name))));
  return [
    { check: 'version', ...version(link.server?.version ?? '', link.server?.cluster !== undefined) },
    { check: 'durability', ...durability(infos) },
    { check: 'replicas', ...replicas(infos, link.server?.cluster !== undefined) },
    { check: 'eviction', ...eviction(infos) },
  ];
}

type Verdict = Omit<Finding, 'check'>;

function version(running: string, clustered: boolean): Verdict {
  if (clustered && running.localeCompare('2.10', 'en', { numeric: true }) < 0) {
    return {
      level: 'warning',
      message: `In a cluster of nats-server ${running}, a replica that restarts after two clients raced on a record can fall out of step on records. Jobs are not affected.`,
      fix: 'Upgrade to a supported release of nats-server.',
    };
  }
  if (running.localeCompare(OLDEST_TESTED, 'en', { numeric: true }) >= 0) {
    return { level: 'ok', message: `nats-server ${running}.` };
  }
  return {
    level: 'warning',
    message: `nats-server ${running} is older than any that verdictq is tested on.`,
    fix: `Upgrade to ${OLDEST_TESTED} or later.`,
  };
}

function durability(infos: StreamInfo[]): Verdict {
  const inMemory = named(infos, ({ config }) => config.storage === StorageType.Memory);
  if (inMemory) {
    return {
      level: 'danger',
      message: `These streams are in memory, and end with their servers: ${inMemory}.`,
      fix: 'Let verdictq create its streams, which it keeps in files.',
    };
  }
  if (infos.every(({ config }) => config.num_replicas >= 3)) {
    return { level: 'ok', message: 'A write is acknowledged once most of its replicas have it.' };
  }
  return {
    level: 'warning',
    message: 'Writes survive a crash of the server, but the last ones can be lost if its machine loses power.',
    fix: 'Use three replicas on separate machines.',
  };
}

function replicas(infos: StreamInfo[], clustered: boolean): Verdict {
  const few = named(infos, ({ config }) => config.num_replicas < 3);
  if (few) {
    return {
      level: 'warning',
      message: `These streams stop when one server does: ${few}.`,
      fix: clustered
        ? 'Run `nats stream edit --replicas 3` on each, starting with the first. New queues then follow it.'
        : 'Run a cluster of three servers, and add ?replicas=3 to the URL.',
    };
  }
  const degraded = named(infos, ({ cluster }) => cluster?.replicas?.some(({ offline }) => offline) ?? false);
  if (!degraded) return { level: 'ok', message: 'Every stream has three replicas or more.' };
  return {
    level: 'warning',
    message: `These streams have a replica that is offline: ${degraded}.`,
    fix: 'Bring its server back before another fails.',
  };
}

function eviction(infos: StreamInfo[]): Verdict {
  const lossy = named(infos, ({ config }, at) => {
    const limited = config.max_bytes > 0 || config.max_msgs > 0;
    // The namespace's own stream, which comes first, keeps one message for each record.
    const perSubject = at > 0 && config.max_msgs_per_subject > 0;
    return config.max_age > 0 || perSubject || (limited && config.discard === DiscardPolicy.Old);
  });
  if (lossy) {
    return {
      level: 'danger',
      message: `These streams discard old messages, which loses jobs: ${lossy}.`,
      fix: 'Remove max_age and max_msgs_per_subject from them, and set discard to new. Use keep to remove old jobs.',
    };
  }
  const tight = named(
    infos,
    ({ config, state }) => config.max_bytes > 0 && state.bytes > config.max_bytes * ROOM_NEEDED,
  );
  if (!tight) return { level: 'ok', message: 'No stream discards messages.' };
  return {
    level: 'warning',
    message: `These streams are over half full, and may lack the room to compact: ${tight}.`,
    fix: 'Raise their max_bytes.',
  };
}

function named(infos: StreamInfo[], test: (info: StreamInfo, at: number) => boolean): string {
  return infos
    .filter(test)
    .map(({ config }) => config.name)
    .join(', ');
}
