import { expect, test } from 'vitest';
import { freshPlace, many, openClient } from './clients.ts';
import { flowRecords, ref } from './flows.ts';

/** For a store that takes `tx`. `begin(url)` gives `{ tx, end('COMMIT' or 'ROLLBACK') }`. */
export function testFlowsInTransactions(begin) {
  test('a replace cannot wait for one of many jobs that the same transaction made wait for it', async () => {
    const place = freshPlace();
    const queue = (await openClient(place)).queue('jobs');
    const { tx, end } = await begin(place.url);
    const { id } = await queue.add(1, { tx, unique: 'u' });
    const waiters = await queue.addMany(
      many(20, () => ({ after: [id] })),
      { tx },
    );
    const replacing = queue.add(2, { tx, unique: 'u', ifExists: 'replace', after: [waiters.at(-1).id] });
    await expect(replacing).rejects.toThrow('wait for itself');
    await end('ROLLBACK');
  });

  test('jobs with after, and their edges, exist only if the transaction commits', async () => {
    const place = freshPlace();
    const [client, other] = [await openClient(place), await openClient(place)];
    const [parts, wholes] = [client.queue('parts'), client.queue('wholes')];
    const outside = ref(parts, await parts.add('outside'));
    const addAll = async (word) => {
      const { tx, end } = await begin(place.url);
      const after = [outside, ref(parts, await parts.add(word, { tx }))];
      const added = await wholes.addMany(
        many(20, () => ({ after })),
        { tx },
      );
      await end(word);
      return added;
    };
    await addAll('ROLLBACK');
    expect([(await wholes.list()).jobs, await flowRecords(client)]).toEqual([[], []]);
    expect((await parts.relations(outside.id)).waitedForBy).toEqual([]);
    const added = await addAll('COMMIT');
    await other.queue('parts').work(({ data }) => data);
    await other.queue('wholes').work(({ after }) => after.map(({ result }) => result));
    for (const { id } of added) expect((await wholes.wait(id)).result).toEqual(['outside', 'COMMIT']);
  });

  test('a cancel in a transaction reaches its waiter and gives its follow-up once that commits', async () => {
    const place = freshPlace();
    const client = await openClient(place);
    const queue = client.queue('jobs', { followUp: { cancelled: 'refunds' } });
    const worker = await queue.work(() => {});
    const first = await queue.add('first', { delay: '1h' });
    const second = await queue.add('second', { after: [first.id] });
    for (const word of ['ROLLBACK', 'COMMIT']) {
      await worker.idle();
      const { tx, end } = await begin(place.url);
      await queue.cancel(first.id, { tx });
      await end(word);
    }
    expect((await queue.wait(second.id)).error.code).toBe('dependency_failed');
    expect((await client.queue('refunds').list()).jobs).toMatchObject([{ data: { id: first.id } }]);
  });
}
