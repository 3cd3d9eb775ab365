import { deepStrictEqual } from 'node:assert';
import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { FrameReader } from '#internal/codec/frame-reader.js';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { NAME_SLOT_BYTES, NAME_SLOT_COUNT } from '#internal/engine/kernels/frames.js';
import { defaultEngine } from '#internal/engine/load.js';
import { pureEngine } from '#internal/engine/pure/engine.js';
import { readVectors } from '../support/vectors.js';

const envelope = fc.record(
  {
    kind: fc.integer({ min: 1, max: 13 }),
    address: fc.oneof(fc.constantFrom('', 'a.b', '[a>b]'), fc.string({ unit: 'binary', maxLength: 60, size: 'max' })),
    time: fc.double(),
    id: fc.maxSafeNat(),
    value: fc.oneof(
      fc.jsonValue(),
      fc.string({ unit: 'binary' }),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    metadata: fc.option(fc.dictionary(fc.string(), fc.string()), { nil: undefined }),
  },
  { noNullPrototype: true },
);

function writeFrame(envelopes, writer = new FrameWriter({ source: 'nœud', origin: 7 }, 3)) {
  for (const { kind, address, time, id, value, metadata } of envelopes)
    writer.add(kind, address, time, id, value, metadata);
  return writer.take();
}

function readFrame(frame, reader = new FrameReader(defaultEngine)) {
  const envelopes: any[] = [];
  for (reader.open(frame); reader.next();) {
    const { kind, time, id } = reader;
    envelopes.push({
      kind,
      address: reader.address.text,
      time,
      id,
      value: reader.readValue(),
      metadata: reader.readMetadata(),
    });
  }
  return envelopes;
}

const createEvent = (address, value: unknown = 1) => ({ kind: 1, address, time: 0, id: 0, value, metadata: undefined });

test.each(readVectors('frames').frames)('vector: $name', ({ source, origin, stream, envelopes, hex }) => {
  const revived = envelopes.map(({ extras, ...fields }) => ({
    ...fields,
    metadata: extras,
    value: fields.value?.$bytes ? Buffer.from(fields.value.$bytes, 'hex') : fields.value,
  }));
  expect(writeFrame(revived, new FrameWriter({ source, origin }, stream)).toString('hex')).toBe(hex);
  expect(readFrame(Buffer.from(hex, 'hex'))).toEqual(revived);
});

test('envelopes round-trip, and sequence numbers continue across frames', async () => {
  const writer = new FrameWriter({ source: 'nœud', origin: 7 }, 3);
  const reader = new FrameReader(defaultEngine);
  let sequence = 0;
  await fc.assert(
    fc.property(fc.array(envelope), (envelopes) => {
      deepStrictEqual(readFrame(writeFrame(envelopes, writer), reader), envelopes);
      expect(reader).toMatchObject({ source: 'nœud', origin: 7, stream: 3, sequence });
      sequence += envelopes.length;
    }),
    { numRuns: 300 },
  );
});

test('both engines return the same result for corrupt frames', async () => {
  const states = [defaultEngine, pureEngine].map((engine) => ({
    engine,
    cache: new Uint8Array(NAME_SLOT_COUNT * NAME_SLOT_BYTES),
    slots: new Int32Array(4096),
  }));
  const resultCodes = new Set();
  const corruptions = fc.array(fc.tuple(fc.nat(120), fc.nat(255)), { maxLength: 3 });
  await fc.assert(
    fc.property(
      fc.array(envelope, { maxLength: 4 }),
      corruptions,
      fc.option(fc.nat(200)),
      (envelopes, changes, truncatedLength) => {
        const frame = writeFrame(envelopes).subarray(
          0,
          (truncatedLength ?? 0) % 3 ? undefined : (truncatedLength ?? undefined),
        );
        for (const [offset, byte] of changes) frame[offset] = byte;
        const [actual, pure] = states.map(({ engine, cache, slots }) => [
          engine.frames.split(frame, cache, slots),
          ...slots.subarray(0, 6),
        ]);
        expect(actual).toEqual(pure);
        resultCodes.add(Math.min(actual[0], 0));
      },
    ),
    { numRuns: 2000 },
  );
  expect(resultCodes).toEqual(new Set([0, -1, -2, -3]));
});

test('every truncated frame is rejected, and so is an unknown version', () => {
  const frame = writeFrame([createEvent('a'), createEvent('b')]);
  const reader = new FrameReader(defaultEngine);
  for (let length = 0; length < frame.length; length++) {
    expect(() => reader.open(frame.subarray(0, length))).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
    expect(reader.next()).toBe(false);
  }
  frame[2] = 2;
  expect(() => reader.open(frame)).toThrow(
    expect.objectContaining({ code: 'ERR_WIRE', message: expect.stringContaining('version 2') }),
  );
});

test('a cached address keeps its memo, and addresses that share a slot stay distinct', () => {
  const reader = new FrameReader(defaultEngine);
  reader.open(writeFrame([createEvent('hot')]));
  reader.next();
  reader.address.memo = 'kept';
  reader.open(writeFrame([createEvent('hot')]));
  reader.next();
  expect(reader.address.memo).toBe('kept');
  const many = Array.from({ length: 3 * NAME_SLOT_COUNT }, (_, index) => createEvent(`t.${index % 20_000}`, index));
  reader.open(writeFrame(many));
  deepStrictEqual(readFrame(writeFrame(many), reader), many);
});

test('a rejected envelope leaves the frame unchanged, and a large envelope round-trips', () => {
  const writer = new FrameWriter();
  writer.add(1, 'a', 0, 0, 1);
  expect(() => writer.add(1, 'b', 0, 0, { f() {} })).toThrow(expect.objectContaining({ code: 'ERR_SERIALIZATION' }));
  expect(() => writer.add(1, '\ud800', 0, 0, 1)).toThrow(expect.objectContaining({ code: 'ERR_SERIALIZATION' }));
  writer.add(1, 'c', 0, 0, 1);
  writer.undo();
  const large = createEvent('d', 'é'.repeat(1 << 20));
  deepStrictEqual(readFrame(writeFrame([large], writer)), [createEvent('a'), large]);
  deepStrictEqual(readFrame(writeFrame([createEvent('e')], writer)), [createEvent('e')]);
});

test('an LWES view is encoded as its datagram, alone or nested in a value', () => {
  const datagram = lwes.encode('Ad::Click', { url: '/a' });
  const frame = writeFrame([createEvent('a', lwes.view(datagram)), createEvent('b', { click: lwes.view(datagram) })]);
  const [alone, nested] = readFrame(frame);
  frame.fill(0);
  expect([alone.value.bytes, nested.value.click.bytes]).toEqual([datagram, datagram]);
  expect(alone.value.get('url')).toBe('/a');
});

test('the memory of a large borrowed frame is used again for large frames only', () => {
  const writer = new FrameWriter();
  const [first, small, second] = [1 << 20, 5000, 1 << 20].map((size) => {
    writer.add(1, 'a', 0, 0, Buffer.alloc(size));
    return writer.borrow().buffer;
  });
  expect([small === first, second === first]).toEqual([false, true]);
});
