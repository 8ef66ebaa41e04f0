// The receiver of the webhook workloads, in a process of its own. It does little, so that it is not what is measured.
import { createServer } from 'node:http';
import { Webhook } from 'standardwebhooks';

const verifier = new Webhook(process.argv[2]);
const ids = new Set();
const samples = [];
let requests = 0;

const server = createServer((request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    ids.add(request.headers['webhook-id']);
    if (requests++ % 100 === 0) samples.push({ body: Buffer.concat(chunks), headers: request.headers });
    response.writeHead(204).end();
  });
});
server.keepAliveTimeout = 120_000;
server.listen(0, '127.0.0.1', () => process.send({ url: `http://127.0.0.1:${server.address().port}` }));

process.on('message', () => {
  const forged = samples.filter(({ body, headers }) => {
    try {
      return !verifier.verify(body, headers);
    } catch {
      return true;
    }
  });
  process.send({ requests, distinct: ids.size, forged: forged.length });
});
process.on('disconnect', () => process.exit());
