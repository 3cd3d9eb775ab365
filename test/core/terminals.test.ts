import { AddressError, ClosedError, StoppedError } from 'hotrail';
import { expect, test } from 'vitest';
import { getAdapterHost } from '#internal/core/adapter-host.js';
import { catchError, collectMessages, createTestRouter, getValues } from './support.js';

const instance = { name: 'shop', description: 'The web shop', nodeId: 'n1' };
const orders = { name: 'orders', description: 'New orders', address: '[acme>eu>orders]' };

test("a message shows its sender's instance and terminal", () => {
  const router = createTestRouter(instance);
  const received = [];
  router
    .terminal({ standpoint: 'subscriber', name: 'all', address: '[ACME>>orders]' })
    .subscribe((message) => received.push(message));
  router.terminal({ standpoint: 'publisher', ...orders }).publish(1);
  router.publish('acme.us.orders', 2);
  expect(received.map(({ topic, sender }) => [topic, sender])).toEqual([
    [orders.address, { ...instance, terminal: orders }],
    ['acme.us.orders', instance],
  ]);
});

test("the syntax of the subscription's pattern selects the matching rule", () => {
  const router = createTestRouter();
  const byTopic = collectMessages(router, 'a.b');
  const byTerminal = collectMessages(router, '[a>b]');
  for (const address of ['a.b', 'A.b', '[a>b]', '[A>b]', '[a>', '[>b]', 'a.*']) router.publish(address, address);
  expect(getValues(byTopic)).toEqual(['a.b', '[a>b]']);
  expect(getValues(byTerminal)).toEqual(['a.b', 'A.b', '[a>b]', '[A>b]', '[a>', '[>b]']);
});

test('terminals are listed by name, and a name is unique under each standpoint', () => {
  const router = createTestRouter(instance);
  for (const standpoint of ['subscriber', 'responder', 'requester', 'publisher'])
    router.terminal({ standpoint, ...orders });
  const replaced = router.terminal({ standpoint: 'subscriber', name: 'audit', address: '[acme>' });
  const stream = replaced.subscribe();
  router.terminal({ standpoint: 'subscriber', name: 'audit', address: '[other>' });
  replaced.close();
  expect(stream.active).toBe(false);
  expect(router.terminals()).toEqual([
    { standpoint: 'subscriber', name: 'audit', description: '', address: '[other>', instance },
    ...['publisher', 'requester', 'responder', 'subscriber'].map((standpoint) => ({ standpoint, ...orders, instance })),
  ]);
});

test('a closed terminal is unregistered and rejects publish', () => {
  const router = createTestRouter();
  const terminal = router.terminal({ standpoint: 'publisher', ...orders });
  terminal[Symbol.dispose]();
  expect(router.terminals()).toEqual([]);
  expect(() => terminal.publish(1)).toThrow(ClosedError);
});

test.for([
  ['[]', 2],
  ['acme.eu', 0],
  ['[acme>eu', 7],
  ['[acme>]', 6],
])('%s is rejected with the position of the error', ([address, position]) => {
  const error = catchError(() => createTestRouter().terminal({ standpoint: 'publisher', name: 'x', address }));
  expect(error).toBeInstanceOf(AddressError);
  expect(error).toMatchObject({ position, code: 'ERR_ADDRESS', reason: expect.any(String) });
});

test('while stopped, sending throws and arrivals are counted; terminals and subscriptions outlive it', () => {
  const router = createTestRouter();
  const received = collectMessages(router, '[acme>');
  const terminal = router.terminal({ standpoint: 'publisher', ...orders });
  router.stop();
  router.stop();
  expect(() => terminal.publish(1)).toThrow(StoppedError);
  expect(() => router.publishMeta('a', {})).toThrow(StoppedError);
  getAdapterHost(router).createProducer('test').createTopicPublisher('acme.x').deliver(2, 0);
  expect(router.stats()).toMatchObject({ state: 'stopped', dropped: { stopped: 1 } });
  router.start();
  terminal.publish(3);
  expect(getValues(received)).toEqual([3]);
});
