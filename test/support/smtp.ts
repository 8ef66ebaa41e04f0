import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';
import { onTestFinished } from 'vitest';

export const refuse = (responseCode, message = 'No') => Object.assign(new Error(message), { responseCode });

/**
 * An SMTP server on loopback that keeps every mail it reads, until the test ends. `afterData(mail)` may give a
 * refusal, or `'drop'` to close the connection with no answer. Other options are the server's own.
 */
export async function startSmtp({ afterData = () => {}, ...options } = {}) {
  const mails = [];
  const sockets = new Set();
  let connections = 0;
  const dropAll = () => {
    for (const socket of sockets) socket.destroy();
  };
  const server = new SMTPServer({
    authOptional: true,
    allowInsecureAuth: true,
    disableReverseLookup: true,
    disabledCommands: ['STARTTLS'],
    async onData(stream, { envelope, secure }, done) {
      const raw = await text(stream);
      const lines = raw.slice(0, raw.indexOf('\r\n\r\n')).split(/\r\n(?![ \t])/);
      const headers = Object.fromEntries(
        lines
          .map((line) => /^(.+?):\s*(.*)$/.exec(line.replaceAll('\r\n', '')))
          .map(([, name, value]) => [name.toLowerCase(), value]),
      );
      const mail = { to: envelope.rcptTo.map(({ address }) => address), headers, raw, secure };
      mails.push(mail);
      const answer = await afterData(mail);
      if (answer === 'drop') dropAll();
      else done(answer);
    },
    ...options,
  });
  server.on('error', () => {});
  server.server.on('connection', (socket) => {
    connections += 1;
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.server.address();
  const close = () => {
    dropAll();
    server.server.close();
  };
  onTestFinished(close);
  return { url: `smtp://127.0.0.1:${port}`, port, mails, sockets, connections: () => connections, dropAll, close };
}
