import { expect, test } from 'vitest';
import { collectMessages, createTestRouter, getValues, nextIteration, range } from './support.js';

function publishRange(router, count) {
  for (const value of range(count)) router.publish('in', value);
}

async function relay(router, messages) {
  for await (const { value } of messages) {
    await nextIteration();
    router.publish('out', value);
  }
}

test.each([false, true])('close drains a loop and what it publishes (unsubscribed: %s)', async (isUnsubscribed) => {
  const router = createTestRouter();
  const output = collectMessages(router, 'out');
  const subscription = router.subscribe('in');
  const loop = relay(router, subscription);
  publishRange(router, 20);
  if (isUnsubscribed) subscription.unsubscribe();
  expect(router.stats().pending).toBe(20);
  await router.close();
  expect([getValues(output), router.stats().pending]).toEqual([range(20), 0]);
  await loop;
});

test('close drains a reader that calls next itself', async () => {
  const router = createTestRouter();
  const output = collectMessages(router, 'out');
  const subscription = router.subscribe('in');
  const loop = relay(router, { [Symbol.asyncIterator]: () => ({ next: () => subscription.next() }) });
  publishRange(router, 20);
  await Promise.all([router.close(), loop]);
  expect(getValues(output)).toEqual(range(20));
});

test('close does not wait for an iterator that is not being read, which keeps its messages', async () => {
  const router = createTestRouter();
  const [unread, readOnce] = [router.subscribe('in'), router.subscribe('in')];
  publishRange(router, 3);
  await readOnce.next();
  expect(router.stats().pending).toBe(5);
  await router.close();
  expect(router.stats().pending).toBe(0);
  expect([getValues(await Array.fromAsync(unread)), getValues(await Array.fromAsync(readOnce))]).toEqual([
    [0, 1, 2],
    [1, 2],
  ]);
});

test('close rejects with the backlog of a loop that is stalled', async () => {
  const router = createTestRouter();
  (async () => {
    for await (const _ of router.subscribe('in')) await new Promise(() => {});
  })();
  publishRange(router, 3);
  await expect(router.close({ timeout: 5 })).rejects.toMatchObject({ abandoned: { handlers: 3 } });
});

test('a loop may await close, which still drains the other loops', async () => {
  const router = createTestRouter();
  const output = collectMessages(router, 'out');
  const other = relay(router, router.subscribe('in'));
  const subscription = router.subscribe('in');
  publishRange(router, 20);
  for await (const _ of subscription) await router.close({ timeout: 2000 });
  await other;
  expect(getValues(output)).toEqual(range(20));
});
