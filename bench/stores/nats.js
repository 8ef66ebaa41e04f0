import * as jetstream from '../contenders/jetstream.js';
import * as verdictq from '../contenders/verdictq.js';

export const contenders = { verdictq, jetstream };

export async function describe(url) {
  const { connect } = await import('@nats-io/transport-node');
  const connection = await connect({ servers: url });
  const { version } = connection.info;
  await connection.close();
  return `nats-server ${version}, file storage, one replica`;
}
