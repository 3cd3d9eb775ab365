import { AsyncLocalStorage } from 'node:async_hooks';
import { runInNewContext } from 'node:vm';
import mqemitter from 'hotrail/mqemitter';
import { expect, it } from 'vitest';
import { MIB } from '../support/memory.js';

it.each([
  ['a Buffer', () => Buffer.alloc(100_000)],
  ['a string', (index) => `${index}`.padEnd(100_000, 'x')],
  ['a nested array', () => ({ rows: Array.from({ length: 12_500 }, (_, index) => index + 0.5) })],
  ['a slice of a larger buffer', () => Buffer.alloc(100_000).subarray(0, 10)],
  ['a Uint8Array from another realm', () => runInNewContext('new Uint8Array(100_000)')],
  ['a Map from another realm', () => runInNewContext('new Map([[1, new ArrayBuffer(100_000)]])')],
])('counts %s against maxQueuedBytes, and frees the bytes on delivery', (_, createPayload) => {
  const pendingCallbacks = [];
  const emitter = mqemitter({ concurrency: 1, maxQueuedBytes: MIB });
  emitter.on('a', (_message, done) => pendingCallbacks.push(done));
  for (let round = 0; round < 2; round++) {
    const limits = new Set();
    for (let index = 0; index < 30; index++) {
      emitter.emit({ topic: 'a', payload: createPayload(index) }, (error) => error && limits.add(error.limit));
    }
    expect([...limits]).toEqual(['maxQueuedBytes']);
    expect(emitter.length).toBeGreaterThan(1);
    expect(emitter.length * 100_000).toBeLessThan(1.2 * MIB);
    while (pendingCallbacks.length > 0) pendingCallbacks.pop()();
  }
});

it("runs a queued message's listeners and callback in the async context of its emit", () => {
  const storage = new AsyncLocalStorage();
  const emitter = mqemitter({ concurrency: 1 });
  const contexts = [];
  let release: () => void;
  emitter.on('slow', (_message, done) => (release = done));
  emitter.on('fast', (_message, done) => done(contexts.push(storage.getStore())));
  emitter.emit({ topic: 'slow' });
  storage.run('first', () => emitter.emit({ topic: 'fast' }, () => contexts.push(storage.getStore())));
  emitter.emit({ topic: 'fast' });
  storage.run('releaser', release);
  expect(contexts).toEqual(['first', 'first', undefined]);
});
