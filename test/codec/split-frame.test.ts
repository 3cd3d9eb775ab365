import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { SAME_METADATA } from '#internal/codec/envelope.js';
import { FrameReader } from '#internal/codec/frame-reader.js';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { splitFrame } from '#internal/codec/split-frame.js';
import { defaultEngine } from '#internal/engine/load.js';

const reader = new FrameReader(defaultEngine);

function readEvents(frame) {
  const events: any[] = [];
  reader.open(frame);
  for (let { sequence } = reader; reader.next(); sequence++) {
    const metadata = reader.id === SAME_METADATA || reader.hasMetadata ? reader.readLatestMetadata() : undefined;
    events.push({ sequence, source: reader.source, value: reader.readValue(), metadata });
  }
  return events;
}

test('the parts of a frame have its events, metadata and sequence numbers, and fit unless they have one event', async () => {
  const event = fc.tuple(fc.nat(400), fc.constantFrom(undefined, { type: 'a' }, { type: 'b'.repeat(40) }));
  const property = fc.property(fc.array(event, { minLength: 1, maxLength: 30 }), fc.nat(1000), (events, maxBytes) => {
    const writer = new FrameWriter({ source: 'node', origin: 7 }, 3);
    writer.add(1, 'earlier', 0, 0, 0);
    writer.take();
    let latestMetadata: object | undefined;
    for (const [length, metadata] of events) {
      const isRepeated = metadata !== undefined && metadata === latestMetadata;
      writer.add(1, 'topic', 0, isRepeated ? SAME_METADATA : 0, 'y'.repeat(length), isRepeated ? undefined : metadata);
      latestMetadata = metadata ?? latestMetadata;
    }
    const frame = writer.take();
    const parts = splitFrame(frame, maxBytes);
    expect(parts.flatMap(({ bytes }) => readEvents(bytes))).toEqual(readEvents(frame));
    expect(parts.map(({ count }) => count)).toEqual(parts.map(({ bytes }) => readEvents(bytes).length));
    expect(parts.filter(({ bytes, count }) => count > 1 && bytes.length > maxBytes)).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
