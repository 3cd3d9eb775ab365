import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { captureError, collectMessages } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import { connectNode, createNode, getStats, openConnection, startServer } from './nats-support.js';

describe.skipIf(!hasBroker('nats'))('buffering for NATS', () => {
  test('an oversized event published before the first connection fails alone', async () => {
    const { url } = await startServer('max_payload: 2000');
    const subscriber = await connectNode(url);
    const { messages } = await collectMessages(subscriber, 'x');
    const publisher = createNode(url);
    const values = Array.from({ length: 200 }, (_, index) => (index === 50 ? 'y'.repeat(3000) : `${index}`));
    for (const value of values) publisher.publish('x', value, { type: 'reading' });
    expect(await captureError(publisher.flush())).toMatchObject({ code: 'ERR_TRANSPORT' });
    const expected = values.toSpliced(50, 1).map((value) => ({ value, type: 'reading' }));
    await waitUntil(() => expect(messages).toMatchObject(expected));
    await waitUntil(() => expect(getStats(publisher)).toMatchObject({ sent: 199, unsent: 1, bufferedBytes: 0 }));
  });

  test('an oversized request made before the first connection fails alone', async () => {
    const { url } = await startServer('max_payload: 2000');
    await createNode(url).handle('echo', (text) => text).ready;
    const caller = createNode(url);
    const results = await Promise.allSettled(['a', 'y'.repeat(3000), 'b'].map((text) => caller.request('echo', text)));
    const reason = { code: 'ERR_LIMIT', limit: 'maxMessageBytes' };
    expect(results).toMatchObject([{ value: 'a' }, { reason }, { value: 'b' }]);
    await waitUntil(() => expect(getStats(caller)).toMatchObject({ unsent: 1, bufferedBytes: 0 }));
  });

  test('requests to a dead worker release their bytes at their timeout', async () => {
    const { url } = await startServer();
    const deadWorker = await openConnection(url);
    deadWorker.subscribe('hotrail.req.>', { queue: 'workers', callback() {} });
    await deadWorker.flush();
    const caller = await connectNode(url, {}, { maxBufferedBytes: 100_000 });
    for (let round = 0; round < 3; round++) {
      const calls = [1, 2, 3].map(() => captureError(caller.request('work', 'y'.repeat(30_000), { timeout: 50 })));
      for (const error of await Promise.all(calls)) expect(error).toMatchObject({ code: 'ERR_TIMEOUT' });
      expect(getStats(caller).bufferedBytes).toBeLessThan(1000);
    }
    await caller.close();
    expect(getStats(caller).bufferedBytes).toBe(0);
  });

  test('terminal calls that wait for a responder count towards maxBufferedBytes', async () => {
    const server = await startServer();
    await server.stop();
    const caller = createNode(server.url, {}, { maxBufferedBytes: 100_000 });
    const calls = [1, 2, 3].map(() => captureError(caller.request('[pump>1]', 'y'.repeat(30_000), { timeout: 50 })));
    const timeout = { code: 'ERR_TIMEOUT' };
    expect(await Promise.all(calls)).toMatchObject([timeout, timeout, { limit: 'maxBufferedBytes' }]);
    expect(getStats(caller).bufferedBytes).toBe(0);
  });

  test('a terminal call that waits for a local responder keeps its value and its async context', async () => {
    const router = createNode((await startServer()).url);
    const storage = new AsyncLocalStorage();
    const value = { speed: 1 };
    const reply = storage.run('caller', () => router.request('[pump>1]', value));
    value.speed = 2;
    router.handle('[pump>1]', ({ speed }) => [speed, storage.getStore()]);
    expect(await reply).toEqual([1, 'caller']);
    await waitUntil(() => expect(getStats(router).bufferedBytes).toBe(0));
  });
});
