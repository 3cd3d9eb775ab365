import { AsyncLocalStorage } from 'node:async_hooks';
import { createMemoryBus } from 'hotrail';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createText, MIB, measureLiveBytes } from '../support/memory.js';
import { waitUntil } from '../support/wait-until.js';
import {
  collectMessages,
  createMinimalBus,
  createNodeFactory,
  createTestRouter,
  describeTransports,
  waitForDelivery,
} from './support.js';

const createOfflineTransport = () => ({ ...createMinimalBus().transport(), setStatusHandler() {} });

test.each(['binary', 'json'])(
  'small %s events that wait for the broker keep at most twice maxBufferedBytes alive',
  async (serializer) => {
    const router = createTestRouter({
      transport: createOfflineTransport(),
      serializer,
      // Large enough that code which V8 compiles meanwhile is a small part of the measurement.
      maxBufferedBytes: 8 * MIB,
      maxLastValues: 1,
    });
    const initialBytes = await measureLiveBytes();
    expect(() => {
      for (;;) {
        router.publish('a.x', 1);
        // Ends the frame, and fills Node's Buffer pool with unrelated data.
        router.flush({ timeout: 0 }).catch(() => {});
        Buffer.allocUnsafe(20_000);
      }
    }).toThrow(expect.objectContaining({ limit: 'maxBufferedBytes' }));
    await router.flush({ timeout: 1 }).catch(() => {});
    await router.flush({ timeout: 1 }).catch(() => {});
    expect((await measureLiveBytes()) - initialBytes).toBeLessThan(16 * MIB);
    await router.close({ timeout: 0 }).catch(() => {});
  },
);

test('idle channels keep neither their frames nor the sources of their topics alive', async () => {
  const router = createTestRouter({ transport: createMemoryBus().transport(), maxLastValues: 1 });
  const value = Buffer.alloc(100_000);
  const initialBytes = await measureLiveBytes();
  for (let index = 0; index < 500; index++) {
    if (!router.publish(createText(100_000).slice(0, 32), value)) await router.flush();
  }
  await router.flush();
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(12 * MIB);
});

test('a queue of the memory bus is bounded by the backing stores of its elements', async () => {
  const { queues } = createMemoryBus().transport();
  const elements = Array.from({ length: 100 }, () => new Uint8Array(MIB).subarray(0, 10));
  expect(await queues.offer('work', elements)).toBe(64);
  const reader = queues.open(['work'], { redeliver: false });
  const [taken] = await reader.take(1);
  expect(await queues.offer('work', elements.slice(64))).toBe(1);
  taken.giveBack();
  expect(await reader.take(100)).toHaveLength(65);
});

test('a replay of many topics for another node yields to the event loop', async () => {
  const createNode = createNodeFactory(createMemoryBus().transport);
  const owner = createNode({ topics: { '*': { retain: 1 } } });
  for (let index = 0; index < 5000; index++) if (!owner.publish(`s.${index}`, { index })) await owner.flush();
  await owner.flush();
  const { sent } = owner.stats().network;
  // Each reading of the clock takes 10 µs, whatever the speed of the machine.
  let now = performance.now();
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => {
    now += 0.01;
    return now;
  });
  onTestFinished(() => clock.mockRestore());
  const { messages } = await collectMessages(createNode(), 's.*');
  const progress = new Set();
  while (messages.length < 5000) {
    progress.add(owner.stats().network.sent - sent);
    await new Promise(setImmediate);
  }
  expect(progress.size).toBeGreaterThan(10);
});

describeTransports((createBus) => {
  test("handlers and callbacks do not inherit the context of a router's creator or of another message", async () => {
    const storage = new AsyncLocalStorage();
    const stores = {};
    const recordStore = (name) => () => {
      stores[name] = storage.getStore();
    };
    const createNode = createNodeFactory(createBus());
    const [sender, receiver] = storage.run('creator', () => [
      createNode(),
      createNode({ onStatus: recordStore('status') }),
    ]);
    sender.publishMeta('state', {});
    sender.publish('state', 1);
    await storage.run('subscriber', () =>
      Promise.all([
        receiver.subscribe('event', recordStore('event')).ready,
        receiver.subscribe('state', recordStore('replay')).ready,
        receiver.handle('work', recordStore('request')).ready,
      ]),
    );
    await storage.run('publisher', () => {
      sender.publish('event', 1);
      return Promise.all([sender.flush(), sender.request('work')]);
    });
    await waitForDelivery(sender, receiver);
    await waitUntil(() =>
      expect(stores).toStrictEqual({ status: undefined, event: undefined, replay: undefined, request: undefined }),
    );
  });
});
