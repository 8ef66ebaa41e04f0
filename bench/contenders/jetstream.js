// A bare work-queue stream with one pull consumer and confirmed acks. It keeps no history, lanes or finished jobs.
export const finished = ['dropped'];

/** `consumer` adds to the consumer's settings. The handler's second argument is the message. */
export async function open({ url, namespace, consumer: settings }) {
  const { connect } = await import('@nats-io/transport-node');
  const { jetstreamManager } = await import('@nats-io/jetstream');
  const connection = await connect({ servers: url, noAsyncTraces: true });
  const manager = await jetstreamManager(connection);
  const jetstream = manager.jetstream();
  await manager.streams.add({ name: namespace, subjects: [namespace], retention: 'workqueue', storage: 'file' });
  const add = (data) => jetstream.publish(namespace, JSON.stringify(data));
  const stored = async () => (await manager.streams.info(namespace)).state.messages;
  let messages;
  return {
    add,
    addMany: (all) => Promise.all(all.map(add)),
    /** A handler that throws has dealt with its message itself. */
    async work(handler, concurrency) {
      await manager.consumers.add(namespace, { durable_name: 'workers', ack_policy: 'explicit', ...settings });
      const consumer = await jetstream.consumers.get(namespace, 'workers');
      // A slot is free once its ack is confirmed, and the client reads ahead so that none waits for a message.
      messages = await consumer.consume({ max_messages: 2 * concurrency });
      const run = async (message) => {
        await handler(message.json(), message);
        await message.ackAck();
      };
      void (async () => {
        let running = 0;
        let freed;
        for await (const message of messages) {
          if (running === concurrency) {
            await new Promise((resolve) => {
              freed = resolve;
            });
          }
          running += 1;
          void run(message)
            .catch(() => {})
            .then(() => {
              running -= 1;
              freed?.();
            });
        }
      })();
    },
    waiting: stored,
    unfinished: stored,
    async close() {
      messages?.stop();
      await connection.close();
    },
  };
}
