import { email, notifications } from 'verdictq/notifications';
import { webhooks } from 'verdictq/webhooks';

const TABLES = `
  CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, count int NOT NULL CHECK (count >= 0));
  CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, item text NOT NULL REFERENCES stock, invoiced_at timestamptz);
  INSERT INTO stock VALUES ('teapot', 1), ('cup', 100) ON CONFLICT DO NOTHING`;

export async function openShop(pool, client, smtpUrl) {
  await pool.query(TABLES);
  const invoices = client.queue('invoices');
  // The warehouse runs beside the shop, and private addresses are refused unless they are allowed.
  const hooks = webhooks(client, { allow: ['127.0.0.0/8', '::1'] });
  const notify = notifications(client, {
    channels: { email: email({ url: smtpUrl, from: 'Shop <shop@example.com>' }) },
  });
  await notify.templates.set({
    topic: 'order.placed',
    title: 'Order {{ data.id }}',
    body: 'Thank you. Your {{ data.item }} is on its way.',
  });

  // A job runs at least once, so this is safe to repeat.
  const invoice = 'UPDATE orders SET invoiced_at = now() WHERE id = $1 AND invoiced_at IS NULL';
  await invoices.work(async ({ data }) => void (await pool.query(invoice, [data.id])));
  await hooks.work();
  await notify.work();

  async function placeOrder({ item, email: address }) {
    const tx = await pool.connect();
    try {
      await tx.query('BEGIN');
      const [order] = (await tx.query('INSERT INTO orders (item) VALUES ($1) RETURNING id, item', [item])).rows;
      await invoices.add(order, { tx });
      await hooks.publish({ type: 'order.placed', data: order, tx });
      await notify.send({ topic: 'order.placed', to: { email: address }, data: order, tx });
      await tx.query('UPDATE stock SET count = count - 1 WHERE item = $1', [item]);
      await tx.query('COMMIT');
      return order;
    } catch (error) {
      await tx.query('ROLLBACK');
      throw error;
    } finally {
      tx.release();
    }
  }

  return { placeOrder, webhooks: hooks, notifications: notify };
}
