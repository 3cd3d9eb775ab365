// The value codec, which threads, disk, brokers and declared history share: one encoding and one decoding.
import { deepStrictEqual } from 'node:assert';
import { deserialize, serialize } from 'node:v8';
import { Encoder } from 'cbor-x';
import { EnvelopeKind } from '#internal/codec/envelope.js';
import { FrameReader } from '#internal/codec/frame-reader.js';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';
import { defaultEngine } from '#internal/engine/load.js';
import type { Comparison } from '../harness/comparison.ts';
import { measureNanos } from '../harness/timing.ts';
import { createValueFactory, VALUE_TITLES, type ValueKind } from '../workloads/bus-values.ts';

// Configured like Hotrail's codec: each message is self-contained, and decoded values share no memory with it.
const cborX = new Encoder({ useRecords: false, copyBuffers: true });

type RoundTrip = (value: unknown) => unknown;

const PEERS: Record<string, RoundTrip> = {
  'cbor-x': (value) => cborX.decode(cborX.encode(value)),
  'v8.serialize': (value) => deserialize(serialize(value)),
};

function createThreadRoundTrip(): RoundTrip {
  const writer = FrameWriter.createForThread();
  const reader = new FrameReader(defaultEngine);
  return (value) => {
    writer.add(EnvelopeKind.Event, 'topic', 0, 0, value);
    reader.open(writer.take());
    reader.next();
    return reader.readValue();
  };
}

function createComparison(title: string, kinds: ValueKind[], roundTripWithHotrail: RoundTrip): Comparison {
  return {
    title,
    extended: true,
    peers: Object.keys(PEERS),
    metrics: kinds.map((kind) => ({ name: VALUE_TITLES[kind], unit: 'ns' })),
    measure({ contender, quick }) {
      const roundTrip = PEERS[contender] ?? roundTripWithHotrail;
      const metrics = kinds.map((kind) => {
        const makeValue = createValueFactory(kind);
        const values = Array.from({ length: 251 }, (_, n) => makeValue(n));
        deepStrictEqual(values.map(roundTrip), values);
        return [VALUE_TITLES[kind], measureNanos(() => values.forEach(roundTrip), values.length, quick)];
      });
      return { metrics: Object.fromEntries(metrics), result: 'checked' };
    },
  };
}

export const comparisons: Comparison[] = [
  createComparison(
    'A value encoded and decoded',
    ['order', 'log', 'samples', 'article', 'japanese', 'upload'],
    (value) => decodeValue(encodeValue(value)),
  ),
  createComparison('A value encoded for a thread and decoded', ['article'], createThreadRoundTrip()),
];
