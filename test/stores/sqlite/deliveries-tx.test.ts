import Database from 'better-sqlite3';
import { onTestFinished } from 'vitest';
import { testInTransactions } from '../../support/delivery-transactions.ts';

testInTransactions(async (url) => {
  const tx = new Database(url.slice('sqlite:'.length));
  onTestFinished(() => void tx.close());
  tx.exec('BEGIN IMMEDIATE');
  return { tx, end: (word) => tx.exec(word) };
});
