import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { onTestFinished } from 'vitest';

export const LOOPBACK = ['127.0.0.0/8'];

/**
 * An HTTP server on loopback that keeps every request, until the test ends. `answer(request, response)` gives a
 * status or `{ status, headers, body }`; if it gives nothing, the response is its own to write, or to leave hanging.
 */
export async function startReceiver(answer = () => 200, tls = undefined) {
  const requests = [];
  const handle = (incoming, response) => {
    const chunks = [];
    incoming.on('data', (chunk) => chunks.push(chunk));
    incoming.on('end', async () => {
      const bytes = Buffer.concat(chunks);
      const { method, url: path, headers } = incoming;
      const request = { method, path, headers, bytes, body: bytes.toString(), at: Date.now() };
      requests.push(request);
      const given = await answer(request, response);
      const reply = typeof given === 'number' ? { status: given } : given;
      if (reply) response.writeHead(reply.status ?? 200, reply.headers).end(reply.body);
    });
  };
  const server = tls ? createSecureServer(tls, handle) : createServer(handle);
  // A kept connection that the server times out just as it is reused would fail a request by chance.
  server.keepAliveTimeout = 120_000;
  return { ...(await listen(server, tls ? 'https' : 'http')), requests };
}

/** A TCP server on loopback, for what an HTTP server will not do. */
export function startSocketServer(onSocket) {
  return listen(createTcpServer(onSocket), 'http');
}

async function listen(server, scheme) {
  const sockets = new Set();
  let connections = 0;
  server.on('connection', (socket) => {
    connections += 1;
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const close = async () => {
    for (const socket of sockets) socket.destroy();
    if (server.listening) await once(server.close(), 'close');
  };
  onTestFinished(close);
  return { url: `${scheme}://127.0.0.1:${port}`, port, sockets, connections: () => connections, close };
}
