import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { REPORT_LENGTH } from '#internal/engine/kernels/lwes.js';
import { packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';

const BLOCK_BYTES = 16 * 1024;
const formatEvent = (text: string) => JSON.stringify({ name: 'E', attrs: { v: text } });

/** Lengths that put the end of an event, or its separator, on or next to a block boundary. */
const boundaryLength = fc
  .tuple(fc.constantFrom(BLOCK_BYTES / 2, BLOCK_BYTES, 2 * BLOCK_BYTES), fc.integer({ min: -2, max: 1 }))
  .map(([size, delta]) => size + delta - formatEvent('').length);
const step = fc.record({ length: fc.oneof(boundaryLength, fc.nat(50)), takeCount: fc.nat(2) });

test("a selection's queue returns events intact and in order across block boundaries", async () => {
  const selector = defaultEngine.lwes.createSelector();
  const report = new Int32Array(REPORT_LENGTH);
  const updates = new Int32Array(3);
  await fc.assert(
    fc.property(fc.array(step, { maxLength: 20 }), (steps) => {
      selector.add(1, { requests: new Map([['', []]]), filters: [], format: 'plain' });
      const queued: string[] = [];
      for (const [index, { length, takeCount }] of steps.entries()) {
        const text = String.fromCharCode(0x61 + index).repeat(length);
        const batch = packBatch([lwes.encode('E', { v: text })]);
        selector.run(batch, batch.length, report, updates);
        queued.push(formatEvent(text));
        expect([...updates]).toEqual([1, queued.length, queued.join().length]);

        const expected = queued.splice(0, takeCount);
        const target = Buffer.alloc(selector.measureEvents(1, expected.length));
        const remainingBytes = selector.takeEvents(1, expected.length, target, 0);
        expect([target.toString(), remainingBytes]).toEqual([expected.join(), queued.join().length]);
      }
    }),
    { numRuns: 200 },
  );
});
