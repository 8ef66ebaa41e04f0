import express from 'express';
import pg from 'pg';
import { connect } from 'verdictq';
import { createHandler } from 'verdictq/server';
import { openShop } from './shop.js';

const { DATABASE_URL, SMTP_URL, PORT = 3000 } = process.env;
if (!DATABASE_URL || !SMTP_URL) throw new Error('Set DATABASE_URL and SMTP_URL.');

const pool = new pg.Pool({ connectionString: DATABASE_URL });
const client = await connect(DATABASE_URL);
const { placeOrder, ...outboxes } = await openShop(pool, client, SMTP_URL);

const app = express();
// With no tokens, this answers only on loopback.
app.use('/ops', createHandler(client, outboxes).node);
app.post('/orders', express.json(), async (request, response) => {
  try {
    response.status(201).json(await placeOrder(request.body ?? {}));
  } catch (error) {
    // PostgreSQL's class 23 is a broken constraint.
    if (error.code?.startsWith('23')) response.status(409).json({ error: 'That item is not in stock.' });
    else if (error.code === 'INVALID_ARGUMENT') response.status(400).json({ error: 'Give a valid email address.' });
    else throw error;
  }
});

const server = app.listen(PORT, '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`The dashboard is at http://127.0.0.1:${server.address().port}/ops`);
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, async () => {
    server.close();
    server.closeAllConnections();
    await client.close();
    await pool.end();
  });
}
