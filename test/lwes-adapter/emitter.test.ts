import { ClosedError, LimitError, lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { startListener } from './support.js';

test('returns false, then throws at maxQueueBytes, and sends every accepted datagram', async () => {
  const { listener } = await startListener();
  const emitter = await lwes.createEmitter({ port: listener.port, maxQueueBytes: 512 * 1024 });
  const datagram = lwes.encode('E', { text: 'x'.repeat(60_000) });
  const results = Array.from({ length: 8 }, () => emitter.send(datagram));
  expect(results).toEqual([true, true, ...Array(6).fill(false)]);
  expect(() => emitter.send(datagram)).toThrow(LimitError);
  await emitter.close();
  expect(emitter.stats()).toEqual({ sent: 8, failed: 0, waiting: 0 });
  expect(() => emitter.emit('E')).toThrow(ClosedError);
  await listener.close();
  expect(listener.stats().events + listener.stats().kernelDrops).toBe(8);
});

test('send copies the datagram', async () => {
  const { emitter, messages, waitForMessages } = await startListener();
  const datagram = lwes.encode('E', { n: 1 });
  emitter.send(datagram);
  datagram.fill(0);
  await waitForMessages(1);
  expect(messages[0].value.get('n')).toBe(1);
});

test('keeps sending when the port is closed', async () => {
  const { listener, emitter } = await startListener();
  await listener.close();
  for (let n = 0; n < 3; n++) {
    emitter.emit('E');
    await emitter.flush();
  }
  expect(emitter.stats()).toEqual({ sent: 3, failed: 0, waiting: 0 });
});

test('a loop of emits and flushes yields to the event loop', async () => {
  const { emitter } = await startListener();
  let hasRunImmediate = false;
  setImmediate(() => (hasRunImmediate = true));
  emitter.emit('E');
  await emitter.flush();
  expect(hasRunImmediate).toBe(true);
});

test('rejects an onError that is not a function', async () => {
  const { listener } = await startListener();
  await expect(lwes.createEmitter({ port: listener.port, onError: 'log' })).rejects.toMatchObject({
    code: 'ERR_ARGUMENT',
  });
});

test('resolves a host name, and rejects a mistyped address without resolving it', async () => {
  const { listener, waitForMessages } = await startListener();
  await using emitter = await lwes.createEmitter({ ip: 'localhost', port: listener.port });
  emitter.emit('Ad::Click');
  await waitForMessages(1);
  for (const ip of ['127.0.1', '127.0.0.256', 'localhost:9191', '']) {
    await expect(lwes.createEmitter({ ip, port: listener.port })).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
  }
});
