import { expect, test } from 'vitest';
import { setUp } from './harness.js';

const CONFIG = JSON.stringify({ subscribe: ['out.*'], batchSize: 1 });
const getValues = (client) => client.events().map(({ value }) => value);

test('clients get each value as it was when a handler published a reused object', async () => {
  const { router, subscribe } = await setUp({ expose: ['out.*'] });
  const clients = [await subscribe(CONFIG), await subscribe(CONFIG)];
  const reused = { n: 0 };
  router.subscribe('in', () => {
    for (reused.n = 1; reused.n <= 3; reused.n++) router.publish('out.a', reused);
  });
  router.publish('in', null);
  for (const client of clients) {
    await client.received(3);
    expect(getValues(client)).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }]);
  }
});

test('an earlier subscriber that changes a value does not change what clients get', async () => {
  const { router, subscribe } = await setUp({ expose: ['out.*'] });
  router.subscribe('out.a', ({ value }) => {
    value.secret = 'added';
  });
  const client = await subscribe(CONFIG);
  router.publish('out.a', { n: 1 });
  await client.received(1);
  expect(getValues(client)).toEqual([{ n: 1 }]);
});
