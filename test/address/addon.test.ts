import { once } from 'node:events';
import { createRequire } from 'node:module';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { DEFAULT_SYNTAX } from '#internal/address/syntax.js';
import { createMatcher } from './support.js';

const require = createRequire(import.meta.url);

it('works in several threads at once, and survives their termination during a call', async () => {
  const program = `
    const { parentPort, workerData } = require('node:worker_threads');
    const matcher = require(workerData.entry).createMatcher().add('a.*', workerData.number);
    parentPort.postMessage(matcher.match('a.b'));
    for (let step = 0; step < 1e7; step++) matcher.add('b.' + (step % 1000), step).remove('b.' + (step % 999));`;
  const matcher = createMatcher().add('a.?', 'main');
  const entry = require.resolve('hotrail');
  const results = [0, 1, 2].map(async (number) => {
    const worker = new Worker(program, { eval: true, workerData: { entry, number } });
    const [result] = await once(worker, 'message');
    await worker.terminate();
    return result;
  });
  expect(await Promise.all(results)).toEqual([[0], [1], [2]]);
  expect(matcher.match('a.b')).toEqual(['main']);
});

it('does not confuse live matchers with garbage-collected ones', async () => {
  const liveMatchers = [];
  for (let round = 0; round < 5; round++) {
    for (let index = 0; index < 200; index++) createMatcher().add('*', 'abandoned');
    liveMatchers.push(createMatcher().add('a', round));
    globalThis.gc();
    await yieldToEventLoop();
  }
  expect(liveMatchers.map((matcher) => matcher.match('a'))).toEqual([[0], [1], [2], [3], [4]]);
});

it('returns or throws for any argument to the addon', async () => {
  const addon = require(`../../prebuilds/${process.platform}-${process.arch}/hotrail.node`).trie;
  const resultBuffer = new Int32Array(addon.resultBuffer);
  const values = fc.oneof(
    fc.anything({ withTypedArray: true, withBigInt: true }),
    fc.string({ unit: fc.constantFrom(...'[]>.*?aé\0'), maxLength: 200 }),
    fc.constantFrom('', 0, -1, 2 ** 24, 2 ** 32, 'x'.repeat(5000), Symbol('odd'), new Int32Array(0)),
  );
  const methods = fc.constantFrom('add', 'find', 'remove', 'match', 'copyMatches', 'clear', 'countNodes');
  const calls = fc.array(fc.tuple(methods, values, fc.option(fc.constantFrom(-1, 2 ** 31 - 1, 1e6), { freq: 2 })));
  const callIgnoringError = (action: () => unknown) => {
    try {
      return action();
    } catch (error) {
      expect(error).toBeInstanceOf(Error);
    }
  };
  const unrelatedMatcher = createMatcher().add('a.*', 1);
  await fc.assert(
    fc.property(fc.constantFrom(...Object.keys(DEFAULT_SYNTAX)), values, calls, (option, value, steps) => {
      callIgnoringError(() => addon.create(value));
      const handle =
        callIgnoringError(() => addon.create({ ...DEFAULT_SYNTAX, [option]: value })) ?? addon.create(DEFAULT_SYNTAX);
      const trieIndex = resultBuffer[1];
      for (const [method, argument, invalidIndex] of steps) {
        resultBuffer[0] = invalidIndex ?? trieIndex;
        callIgnoringError(() => addon[method].call(handle, argument));
      }
    }),
    { numRuns: 1000 },
  );
  expect(unrelatedMatcher.match('a.b')).toEqual([1]);
});
