import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader } from '#internal/codec/frame-reader.js';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';
import { MAX_DEPTH } from '#internal/codec/value-walk.js';
import { defaultEngine } from '#internal/engine/load.js';
import { checkEnvelopeSize } from '#internal/workers/protocol/limits.js';

const longText = fc
  .tuple(fc.subarray(['a', 'é', 'я', '東', '京', '🚆', '\ud800', '\ufeff'], { minLength: 1 }), fc.nat(700))
  .map(([units, length]) => Array.from({ length }, (_, index) => units[index % units.length]).join(''));

test('long text round-trips as a value, a member and a key, in both kinds of frame', async () => {
  const reader = new FrameReader(defaultEngine);
  const property = fc.property(longText, fc.boolean(), (text, isForThread) => {
    const values = [text, [1, text], { [text]: text }, { text, set: new Set([text]) }];
    const writer = isForThread ? FrameWriter.createForThread() : new FrameWriter();
    for (const value of values) writer.add(1, 'topic', 0, 0, value);
    const decoded: unknown[] = [];
    for (reader.open(writer.take()); reader.next();) decoded.push(reader.readValue());
    expect(decoded).toEqual(values);
  });
  await fc.assert(property, { numRuns: 200, seed: 1 });
});

test('text for a broker or a disk is never larger than in UTF-8', async () => {
  const wellFormedText = longText.map((text) => text.toWellFormed().replace(/^\ufeff+/, ''));
  const property = fc.property(wellFormedText, (text) => {
    expect(encodeValue(text).length).toBeLessThanOrEqual(Buffer.byteLength(text) + 3);
  });
  await fc.assert(property, { numRuns: 300, seed: 1 });
});

test('long Japanese text is written as the escape of kind 2, and is rejected if truncated', () => {
  const bytes = encodeValue(['東'.repeat(256)]);
  expect(bytes.toString('hex')).toBe(`81d9c8528202590200${'7167'.repeat(256)}`);
  expect(() => decodeValue(bytes, 0, bytes.length - 1)).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
});

test('textGrowthBytes covers what UTF-16 adds to the last envelope for a thread', () => {
  const value = { text: `${'a'.repeat(1000)}’` };
  const utf8Size = new FrameWriter().add(1, 'topic', 0, 0, value);
  const writer = FrameWriter.createForThread();
  const size = writer.add(1, 'topic', 0, 0, value);
  expect(size).toBeGreaterThan(2000);
  expect(size - writer.textGrowthBytes).toBeLessThanOrEqual(utf8Size);
  writer.add(1, 'topic', 0, 0, 'a'.repeat(1000));
  expect(writer.textGrowthBytes).toBe(0);
});

test('an envelope for a thread grows by at most 256 KiB', () => {
  const value = new Array(100).fill(`${'a'.repeat(10_000)}’`);
  const size = FrameWriter.createForThread().add(1, 'topic', 0, 0, value);
  expect(size - new FrameWriter().add(1, 'topic', 0, 0, value)).toBeLessThanOrEqual(256 << 10);
});

test('long text round-trips in the deepest value that can be encoded', () => {
  let value: unknown = '東'.repeat(300);
  for (let depth = 0; depth <= MAX_DEPTH; depth++) {
    value = [value];
    expect(decodeValue(encodeValue(value))).toEqual(value);
  }
  expect(() => encodeValue([value])).toThrow(expect.objectContaining({ code: 'ERR_SERIALIZATION' }));
});

test('text that UTF-16 does not enlarge counts in full against maxMessageBytes for a thread', () => {
  const writer = FrameWriter.createForThread();
  const size = writer.add(1, 'topic', 0, 0, '東'.repeat(900_000));
  expect(() => checkEnvelopeSize(writer, 'topic', size, 1 << 20)).toThrow(
    expect.objectContaining({ code: 'ERR_LIMIT' }),
  );
});
