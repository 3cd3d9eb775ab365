import { expect, test } from 'vitest';
import { range, subscribeWorker } from './support.js';

test('threads that feed their own subscription do not wait for themselves', async () => {
  const source = `export default ({ value }, { publish }) => { for (let n = 0; n < value; n++) publish('in', 0); }`;
  const { router, sub, failures } = await subscribeWorker(source);
  router.publish('in', 50_000);
  await router.close({ timeout: 20_000 });
  expect([sub.delivered, failures]).toEqual([50_001, []]);
});

test('threads wait for the queues that they filled, not for those that other publishers did', async () => {
  const { router, failures } = await subscribeWorker(`export default (_, { publish }) => publish('next', 1)`);
  let count = 0;
  router.subscribe('next', async () => ++count % 50 === 0 && new Promise(setImmediate), { maxQueued: 20_000 });
  for (const n of range(80_000)) router.publish('in', n);
  await router.close({ timeout: 20_000 });
  expect([count, failures]).toEqual([80_000, []]);
});

test.each([
  ['with a key', () => 'one'],
  ['with no key', undefined],
])('slow async handlers %s apply backpressure before a flush could time out', async (_, key) => {
  const { router, sub } = await subscribeWorker('export default () => sleep(10)', { key });
  for (const n of range(10)) router.publish('in', n);
  await router.flush();
  let accepted = 0;
  while (router.publish('in', accepted)) accepted++;
  sub.unsubscribe();
  expect(accepted).toBeLessThan(300);
});
