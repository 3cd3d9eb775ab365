import { ArgumentError } from 'hotrail';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { createTestRouter } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';
import { createModuleUrl } from '../workers/support.js';

test('live, worker and stream subscriptions report and count under their names', async () => {
  const names = new Set();
  const router = createTestRouter({ store: createTemporaryDirectory(), onError: (_, { name }) => names.add(name) });
  const events = await router.openStream('events');
  const fail = () => Promise.reject(new Error('failed'));
  const threadOptions = { worker: createModuleUrl(`export default () => { throw new Error('failed'); }`), threads: 1 };
  const retry = { minDelay: 60_000 };
  const subscriptions = [
    router.subscribe('*', fail, { name: 'live' }),
    router.subscribe('*', { ...threadOptions, name: 'worker' }),
    events.subscribe('*', fail, { group: 'a', retry, name: 'stream' }),
    events.subscribe('*', { ...threadOptions, group: 'b', retry, name: 'stream worker' }),
  ];
  events.publish('click', 1);
  await waitUntil(() => expect(names).toEqual(new Set(['live', 'worker', 'stream', 'stream worker'])));
  for (const { name } of subscriptions) expect(router.stats().namedSubscriptions[name].failed).toBe(1);
});

test('subscriptions with one name are summed, also after they end', async () => {
  const router = createTestRouter();
  const [first, second] = [0, 1].map(() => router.subscribe('*', { name: 'audit' }));
  router.subscribe('*', () => {});
  router.publish('a', 1);
  expect(router.stats().namedSubscriptions).toEqual({ audit: { delivered: 0, failed: 0, dropped: 0, queued: 2 } });
  first.unsubscribe();
  await first.next();
  await second.return();
  expect(router.stats().namedSubscriptions).toEqual({ audit: { delivered: 1, failed: 0, dropped: 1, queued: 0 } });
});

test('unused names are bounded, and never displace one in use', () => {
  const router = createTestRouter();
  router.createProducer({ name: 'open' });
  for (let index = 0; index < 1000; index++) router.createProducer({ name: `closed ${index}` }).close();
  const names = Object.keys(router.stats().namedProducers);
  expect([names.length, names[0], names.at(-1)]).toEqual([256, 'open', 'closed 999']);
});

test('errors identify the producer and the subscription', async () => {
  const contexts = [];
  const router = createTestRouter({ onError: (_, context) => contexts.push(context) });
  const producer = router.createProducer({ name: 'kinesis' });
  const { promise, resolve } = Promise.withResolvers<void>();
  router.subscribe('row.*', () => promise, { name: 'warehouse', maxQueued: 4 });
  for (let index = 0; index < 10; index++) producer.publish('row.1', index);
  await expect(producer.flush({ timeout: 1 })).rejects.toMatchObject({
    subscriptions: ['row.*'],
    subscriptionNames: ['warehouse'],
    producerName: 'kinesis',
  });
  resolve();
  await router.close();
  expect(contexts).toMatchObject([{ pattern: 'row.*', name: 'warehouse' }]);
});

test.each(['', 7, 'x'.repeat(129), '\ud800'])('rejects the name %o', (name) => {
  const router = createTestRouter();
  expect(() => router.subscribe('*', { name })).toThrow(ArgumentError);
  expect(() => router.createProducer({ name })).toThrow(ArgumentError);
});
