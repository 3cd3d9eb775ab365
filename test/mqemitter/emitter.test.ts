import { execFileSync } from 'node:child_process';
import { setImmediate as nextIteration } from 'node:timers/promises';
import * as fc from 'fast-check';
import { ArgumentError, HotrailError } from 'hotrail';
import mqemitter from 'hotrail/mqemitter';
import original from 'mqemitter';
import { expect, it } from 'vitest';

const createRecorder = (log: unknown[]) => (message, done) => {
  log.push(message.payload);
  done();
};

it('is constructible with or without new, can be extended, and is returned by require', () => {
  class Extended extends mqemitter {}
  for (const emitter of [mqemitter(), new mqemitter(null), new Extended()]) expect(emitter).toBeInstanceOf(mqemitter);
  expect(new Extended()).toBeInstanceOf(Extended);
  const program = 'console.log(require("hotrail/mqemitter")({ concurrency: 5 }).concurrency)';
  expect(execFileSync(process.execPath, ['-e', program], { encoding: 'utf8' }).trim()).toBe('5');
});

it('calls the same listeners and callbacks in the same order as mqemitter', async () => {
  const levels = (...names: string[]) => fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 3 });
  const pattern = fc
    .tuple(levels('a', '[b]', '', '+', '+'), fc.constantFrom([], [], ['#']))
    .map((parts) => parts.flat().join('/') || '#');
  const topic = levels('a', 'a', '[b]', '').map((parts) => parts.join('/'));
  const step = fc.record({
    action: fc.constantFrom('on', 'on', 'hold', 'emit', 'emit', 'emit', 'release', 'remove', 'removeAll', 'tick'),
    pattern,
    topic,
    pick: fc.nat(),
  });
  const settings = fc.record({ concurrency: fc.nat(3), matchEmptyLevels: fc.boolean() });

  async function runSteps(emitter, steps) {
    const log = [];
    const pendingCallbacks = [];
    const added = [];
    for (const [number, { action, pattern, topic, pick }] of steps.entries()) {
      const listener = (message, done) => {
        log.push(`${number} received ${message.number}`);
        if (action === 'hold') pendingCallbacks.push(done);
        else done();
      };
      const chosen = added[pick % added.length];
      if (action === 'on' || action === 'hold') added.push([pattern, listener, emitter.on(pattern, listener)]);
      else if (action === 'emit') emitter.emit({ topic, number }, () => log.push(`${number} finished`));
      else if (action === 'release') pendingCallbacks.splice(pick % pendingCallbacks.length, 1)[0]?.();
      else if (action === 'tick') await nextIteration();
      else if (chosen && action === 'remove') emitter.removeListener(chosen[0], chosen[1]);
      else if (chosen) emitter.removeAllListeners(chosen[0]);
      log.push([emitter.current, emitter.length]);
    }
    return log;
  }

  await fc.assert(
    fc.property(settings, fc.array(step, { maxLength: 80, size: 'max' }), async (options, steps) => {
      expect(await runSteps(mqemitter(options), steps)).toEqual(await runSteps(original({ ...options }), steps));
    }),
    { numRuns: 300 },
  );
});

it('gives a listener with one parameter its callback, as mqemitter does', async () => {
  const emitter = mqemitter();
  const log = [];
  const listener = (done) => done(log.push('received'));
  emitter.on('a', listener).emit({ topic: 'a' }, () => log.push('finished'));
  await new Promise((resolve) => emitter.removeListener('a', listener, resolve));
  emitter.emit({ topic: 'a' });
  expect(log).toEqual(['received', 'finished']);
});

it('calls a listener once when its pattern matches in several ways', () => {
  const log = [];
  mqemitter().on('#/a/#', createRecorder(log)).emit({ topic: 'a/a/a', payload: 1 });
  expect(log).toEqual([1]);
});

it('excludes a listener that is added during a delivery from that delivery', () => {
  const emitter = mqemitter();
  const log = [];
  emitter.on('a', (_message, done) => done(emitter.on('a', createRecorder(log))));
  emitter.emit({ topic: 'a', payload: 1 }).emit({ topic: 'a', payload: 2 });
  expect(log).toEqual([2]);
});

it('drains a long queue in order, even after close', () => {
  const emitter = mqemitter({ concurrency: 1 });
  const log = [];
  let release: () => void;
  emitter.on('slow', (_message, done) => (release = done)).on('fast', createRecorder(log));
  emitter.emit({ topic: 'slow' });
  const payloads = Array.from({ length: 100_000 }, (_, number) => number);
  for (const payload of payloads) emitter.emit({ topic: 'fast', payload });
  emitter.close();
  release();
  expect(log).toEqual(payloads);
  expect([emitter.current, emitter.length]).toEqual([0, 0]);
});

it('rejects and counts messages beyond maxQueued, and after close', () => {
  const emitter = mqemitter({ concurrency: 1, maxQueued: 1 }).on('a', (_message, _done) => {});
  const errors = [];
  for (let sent = 0; sent < 3; sent++) emitter.emit({ topic: 'a' }, (error) => errors.push(error));
  expect(() => emitter.emit({ topic: 'a' })).toThrow(expect.objectContaining({ limit: 'maxQueued' }));
  emitter.close().emit({ topic: 'a' }, (error) => errors.push(error));
  emitter.emit({ topic: 'a' });
  expect(errors).toMatchObject([{ limit: 'maxQueued' }, { code: 'ERR_CLOSED', message: 'mqemitter is closed' }]);
  expect([emitter.refused, emitter.length]).toEqual([4, 1]);
});

it("passes a listener's exception to the caller, and loses neither the other listeners nor the concurrency slot", async () => {
  const emitter = mqemitter({ concurrency: 1 });
  const log = [];
  emitter.on('a', (message, done) => {
    if (message.payload === 1) throw new Error('broken');
    done();
  });
  emitter.on('a', createRecorder(log));
  expect(() => emitter.emit({ topic: 'a', payload: 1 })).toThrow('broken');
  await new Promise((resolve) => emitter.emit({ topic: 'a', payload: 2 }, resolve));
  expect(log).toEqual([1, 2]);
  expect(emitter.current).toBe(0);
});

it('throws at the caller for a bad argument, also when the message would be queued', () => {
  const emitter = mqemitter({ concurrency: 1 }).on('a', (_message, _done) => {});
  emitter.emit({ topic: 'a' });
  expect(() => emitter.emit({ topic: '/'.repeat(100) })).toThrow(
    expect.objectContaining({ limit: 'maxAddressSegments' }),
  );
  expect(() => emitter.emit({ topic: 7 })).toThrow(HotrailError);
  expect(() => emitter.emit()).toThrow(ArgumentError);
  expect(() => emitter.on('', createRecorder([]))).toThrow(ArgumentError);
  expect(() => emitter.removeListener('a')).toThrow(ArgumentError);
  expect(() => mqemitter({ concurrency: -1 })).toThrow(ArgumentError);
  expect(emitter.length).toBe(0);
});
