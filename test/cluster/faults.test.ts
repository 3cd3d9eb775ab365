import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Broker, freeTcpPort, hasBroker } from '../../bench/harness/brokers.ts';
import { waitUntil } from '../support/wait-until.js';
import {
  captureError,
  collectMessages,
  createGate,
  createTestRouter,
  startProxy,
  TRANSPORTS,
  waitForDelivery,
  waitForStatus,
} from './support.js';

for (const [name, transport] of Object.entries(TRANSPORTS)) {
  describe.skipIf(!hasBroker(name))(name, () => {
    const connectRouter = ({ url }, options = {}, linkTimeout?) =>
      createTestRouter({ transport: transport(url, { linkTimeout }), ...options });

    async function createStoppedBroker() {
      const broker = new Broker(name as any, await freeTcpPort());
      onTestFinished(() => broker.stop());
      return broker;
    }
    const createRunningBroker = async () => (await createStoppedBroker()).start();

    test('a gather that ends while disconnected releases its buffered bytes', async () => {
      const router = connectRouter(await createStoppedBroker());
      expect(await router.gather('stock', 'bolt', { timeout: 20 }).next()).toMatchObject({ done: true });
      expect(router.stats().network.bufferedBytes).toBe(0);
    });

    test('before the first connection, buffers are bounded, calls time out, and the rest is sent on connecting', async () => {
      const broker = await createStoppedBroker();
      const router = connectRouter(broker, { maxBufferedBytes: 10_000 });
      const local = await collectMessages(router, 'x', { local: true });
      let accepted = 0;
      expect(() => {
        for (; ; accepted++) router.publish('x', 'y'.repeat(100));
      }).toThrow(expect.objectContaining({ limit: 'maxBufferedBytes' }));
      expect(local.messages).toHaveLength(accepted);
      const ran: string[] = [];
      router.handle('work', (value) => ran.push(value));
      expect(await captureError(router.request('work', 'expired', { timeout: 30 }))).toMatchObject({
        code: 'ERR_TIMEOUT',
        message: expect.stringContaining('not connected'),
      });
      await expect(router.flush({ timeout: 10 })).rejects.toThrow(`network: ${accepted}`);
      await waitUntil(() => expect(router.errors[0].code).toBe('ERR_TRANSPORT'));
      expect(router.stats().network.status).toBe('connecting');

      const call = router.request('work', 'queued');
      await broker.start();
      await Promise.all([call, router.flush()]);
      expect([ran, router.errors.length]).toEqual([['queued'], 1]);
      await expect(router.request('nobody', 1, { timeout: 30 })).rejects.toMatchObject({
        code: 'ERR_TIMEOUT',
        message: expect.not.stringContaining('not connected'),
      });
      expect(router.stats().network).toMatchObject({ status: 'connected', unsent: 0, unconfirmed: 0 });
    });

    test('close without a broker returns at once if nothing is buffered, and otherwise reports what it abandoned', async () => {
      const broker = await createStoppedBroker();
      const [idle, busy] = [connectRouter(broker), connectRouter(broker)];
      const readyPromises = [idle.subscribe('x', () => {}).ready, idle.handle('x', () => {}).ready];
      const call = captureError(idle.request('y'));
      await idle.close();
      await Promise.allSettled(readyPromises);
      expect((await call).code).toBe('ERR_CLOSED');
      busy.publish('x', 1);
      expect((await captureError(busy.close({ timeout: 20 }))).abandoned).toEqual({ network: 1 });
      await waitUntil(() => expect(busy.stats().network).toMatchObject({ status: 'closed', unsent: 1 }));
    });

    test('after a restart, subscriptions, workers and terminals resume', async () => {
      const broker = await createRunningBroker();
      const statuses: string[] = [];
      const [a, b] = [connectRouter(broker, { onStatus: (now) => statuses.push(now) }), connectRouter(broker)];
      const { values } = await collectMessages(b, 'x.*');
      await Promise.all(['work', '[work>'].map((target) => b.handle(target, () => target).ready));
      await waitForStatus(a, 'connected');
      await broker.stop();
      for (const router of [a, b]) await waitForStatus(router, 'disconnected');
      const call = a.request('work');
      await broker.start();
      expect(await call).toBe('work');
      a.publish('x.1', 'after');
      await waitUntil(() => expect(values()).toEqual(['after']));
      expect([await a.request('[work]'), statuses]).toEqual(['[work>', ['connected', 'disconnected', 'connected']]);
      expect([a.stats().network.disconnects, a.errors[0].code]).toEqual([1, 'ERR_TRANSPORT']);
    });

    test('an unresponsive connection is detected, and each event is delivered or counted as missed', async () => {
      const broker = await createRunningBroker();
      const proxy = await startProxy(broker);
      const [a, b] = [connectRouter(broker, { heartbeat: 3_600_000 }), connectRouter(proxy, {}, 400)];
      const { values } = await collectMessages(b, 'x');
      a.publish('x', 'before');
      await waitUntil(() => expect(values()).toHaveLength(1));
      proxy.silent = { up: true, down: true };
      for (let n = 0; n < 50; n++) a.publish('x', n);
      await a.flush();
      await waitForStatus(b, 'disconnected');
      expect(b.errors[0].code).toBe('ERR_TRANSPORT');
      proxy.silent = { up: false, down: false };
      await waitForStatus(b, 'connected');
      await waitUntil(() => expect(b.stats().network.missed).toBe(50));
      a.publish('x', 'after');
      await waitUntil(() => expect([values(), b.stats().network.missed]).toEqual([['before', 'after'], 50]));
    });

    test('an interrupted send fails with an unknown outcome, and is not retried', async () => {
      const broker = await createRunningBroker();
      const proxy = await startProxy(broker);
      const [caller, worker] = [connectRouter(proxy), connectRouter(broker)];
      const ran: string[] = [];
      await worker.handle('work', (value) => ran.push(value)).ready;
      const { values } = await collectMessages(worker, 'x');
      await waitForStatus(caller, 'connected');
      proxy.silent.down = true;
      caller.publish('x', 'once');
      const failures = Promise.all([caller.request('work', 'once'), caller.flush(), caller.flush()].map(captureError));
      await waitUntil(() => expect([ran, values()]).toEqual([['once'], ['once']]));
      proxy.silent.down = false;
      proxy.cut();
      expect((await failures).map(({ code }) => code)).toEqual(Array(3).fill('ERR_OUTCOME_UNKNOWN'));
      await caller.request('work', 'next');
      await caller.flush();
      await waitForDelivery(caller, worker);
      expect([ran, values(), caller.stats().network.unconfirmed]).toEqual([['once', 'next'], ['once'], 2]);
    });

    test("a node's terminals are removed when its heartbeats stop, and restored when they resume", async () => {
      const broker = await createRunningBroker();
      const proxy = await startProxy(broker);
      const [watcher, unresponsive] = [
        connectRouter(broker, { heartbeat: 20 }),
        connectRouter(proxy, { heartbeat: 20 }),
      ];
      unresponsive.terminal({ standpoint: 'publisher', name: 'p', address: '[a]' });
      await waitUntil(() => expect(watcher.terminals()).toHaveLength(1));
      proxy.silent.up = true;
      await waitUntil(() => expect(watcher.terminals()).toHaveLength(0));
      proxy.silent.up = false;
      proxy.cut();
      await waitUntil(() => expect(watcher.terminals()).toHaveLength(1));
    });

    test('neither an idle connection nor a blocked event loop triggers linkTimeout', async () => {
      const router = connectRouter(await createRunningBroker(), {}, 600);
      const { open, opened } = createGate();
      await router.handle('x', open).ready;
      await sleep(900);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
      await sleep(150);
      await router.send('x', 1);
      expect([await opened, router.stats().network.disconnects, router.errors]).toEqual([1, 0, []]);
    });
  });
}
