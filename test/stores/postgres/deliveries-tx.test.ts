import pg from 'pg';
import { onTestFinished } from 'vitest';
import { testInTransactions } from '../../support/delivery-transactions.ts';

testInTransactions(async (url) => {
  const tx = new pg.Client(url);
  await tx.connect();
  onTestFinished(() => tx.end());
  await tx.query('BEGIN');
  return { tx, end: (word) => tx.query(word) };
});
