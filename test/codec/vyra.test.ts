import { deepStrictEqual } from 'node:assert';
import { Encoder } from 'cbor-x';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readEnvelope, SERIALIZERS } from '#internal/codec/vyra/serializers.js';
import { createUuidGenerator, readUuid, writeUuid } from '#internal/codec/vyra/uuid.js';
import { readVectors } from '../support/vectors.js';

const { envelopes, accepts } = readVectors('vyra');
const { fields } = envelopes[0];

const readCbor = SERIALIZERS.cbor.decode;
const getBytes = ({ text, hex }: any) => (hex ? Buffer.from(hex, 'hex') : Buffer.from(text));
const roundTrip = (format, payload) =>
  readEnvelope(SERIALIZERS[format].encode({ ...fields, payload })).envelope.payload;
const decodePayload = (json) =>
  readEnvelope(Buffer.from(envelopes[0].text.replace(/\{"text.*?\}/, json))).envelope.payload;

test.each(envelopes)('$serializer: $name', (vector) => {
  const read = () => readEnvelope(getBytes(vector)).envelope;
  if (vector.serializer === 'jackson-smile') return expect(read).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
  const revive = (_, value) => (value?.$bytes ? Buffer.from(value.$bytes, 'hex') : value);
  expect(read()).toEqual(JSON.parse(JSON.stringify(vector.fields), revive));
});

test.each(accepts)('accepts what any Java decoder accepts: $name', (vector) => {
  const read = () => readEnvelope(getBytes(vector)).envelope.source;
  const isAccepted = vector.gson || vector['jackson-json'] || vector['jackson-cbor'];
  if (isAccepted || ['extra field', 'JSON bytes'].includes(vector.name)) expect(read()).toBe('web-1');
  else expect(read).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
});

test('writes the same JSON bytes as Jackson, and CBOR that Jackson accepts', () => {
  expect(`${SERIALIZERS.json.encode(fields)}`).toBe(envelopes[0].text);
  const definite = getBytes(accepts.find(({ name }) => name.startsWith('definite lengths')));
  expect(Buffer.from(SERIALIZERS.cbor.encode(readEnvelope(definite).envelope))).toEqual(definite);
});

/** Sequences of envelopes in which some fields repeat and others do not. */
function createSequenceArbitrary(payload) {
  const text = fc.oneof(fc.constantFrom('a', 'b'), fc.string({ unit: 'grapheme', size: 'medium' }));
  const envelope = fc.record(
    {
      messageId: fc.uuid(),
      correlationId: fc.option(fc.uuid(), { freq: 2 }),
      source: text,
      kind: fc.constantFrom('EVENT', 'RESPONSE'),
      destination: text,
      messageType: text,
      timestamp: fc.constantFrom(7, 1790255522469),
      payload,
      headers: fc.dictionary(text, text, { maxKeys: 30 }),
    },
    { noNullPrototype: true },
  );
  return fc.array(envelope, { maxLength: 5 });
}

const hasDefaultSyntax = (value) =>
  typeof value === 'number'
    ? !Object.is(value, -0) && Math.abs(value) < 2 ** 53
    : Object.values(typeof value === 'object' ? (value ?? {}) : {}).every(hasDefaultSyntax);
const plainJson = fc.jsonValue({ stringUnit: 'binary' }).filter(hasDefaultSyntax);

test('writes what JSON.stringify would', async () => {
  const payload = fc.oneof(plainJson, fc.constantFrom('\ud800', '\x7f', 'x'.repeat(5000)));
  await fc.assert(
    fc.property(createSequenceArbitrary(payload), (run) => {
      for (const envelope of run) expect(`${SERIALIZERS.json.encode(envelope)}`).toBe(JSON.stringify(envelope));
    }),
  );
});

test('writes what cbor-x would, given Maps and 64-bit integers', async () => {
  const library = new Encoder({ useRecords: false, mapsAsObjects: false, tagUint8Array: false });
  const prepare = (value) => {
    if (Number.isSafeInteger(value) && (value | 0) !== value) return BigInt(value);
    if (typeof value !== 'object' || value === null || value instanceof Buffer) return value;
    if (Array.isArray(value)) return value.map(prepare);
    return new Map(Object.entries(value).map(([key, member]) => [key, prepare(member)]));
  };
  const toIdBytes = (uuid) => uuid && Buffer.from(uuid.replaceAll('-', ''), 'hex');
  const long = fc
    .constantFrom(11, 12, 23, 24, 127, 128, 255, 256, 32_768, 65_536)
    .chain((size) => fc.constantFrom('é'.repeat(size), Buffer.alloc(size), new Array(size).fill(1)));
  const large = fc.bigInt(2n ** 53n, 2n ** 70n).chain((size) => fc.constantFrom(size, -size));
  await fc.assert(
    fc.property(createSequenceArbitrary(fc.oneof(plainJson, long, large, fc.maxSafeInteger())), (run) => {
      for (const envelope of run) {
        const ids = { messageId: toIdBytes(envelope.messageId), correlationId: toIdBytes(envelope.correlationId) };
        const expected = library.encode(prepare({ ...envelope, ...ids })).toString('hex');
        expect(SERIALIZERS.cbor.encode(envelope).toString('hex')).toBe(expected);
      }
    }),
  );
});

test.each(['json', 'cbor'])('%s writes a payload whose getter writes another', (format) => {
  const payload = {
    first: 1n,
    get inner() {
      return roundTrip(format, [2, 3n]);
    },
  };
  expect(roundTrip(format, payload)).toEqual({ first: 1n, inner: [2, 3n] });
});

test('message ids are distinct UUIDs, and round-trip through bytes', () => {
  const ids = Array.from({ length: 1000 }, createUuidGenerator());
  expect(new Set(ids).size).toBe(ids.length);
  const bytes = Buffer.alloc(16);
  for (const id of ids) {
    expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
    writeUuid(id, bytes, 0);
    expect([bytes.toString('hex'), readUuid(bytes)]).toEqual([id.replaceAll('-', ''), id]);
  }
});

test('a 64-bit integer arrives exact, and digits in text stay text', () => {
  const json = '[9007199254740993,-9223372036854775808,9007199254740991,"\\" 9007199254740993",1.9007199254740993]';
  expect(decodePayload(json)).toEqual([
    2n ** 53n + 1n,
    -(2n ** 63n),
    2 ** 53 - 1,
    '" 9007199254740993',
    1.9007199254740994,
  ]);
  const cbor = '861b00200000000000013b7fffffffffffffff1b0000010000000007c249010000000000000000f93e00c48221196ab3';
  expect(readCbor(Buffer.from(cbor, 'hex'))).toEqual([
    2n ** 53n + 1n,
    -(2n ** 63n),
    2 ** 40 + 7,
    2n ** 64n,
    1.5,
    273.15,
  ]);
});

test.each(['json', 'cbor'])('%s round-trips a value or rejects it', async (format) => {
  const key = fc.oneof(fc.string(), fc.constantFrom('__proto__', 'constructor', 'toJSON', '1', '\ufeffa'));
  const anything = fc.anything({
    key,
    withBigInt: true,
    withDate: true,
    withMap: true,
    withTypedArray: true,
    withSparseArray: true,
    stringUnit: 'binary',
  });
  let roundTripCount = 0;
  await fc.assert(
    fc.property(
      fc.oneof(anything, fc.jsonValue(), fc.array(fc.oneof(fc.double(), fc.bigInt(-9n, 9n), fc.maxSafeInteger()))),
      (value) => {
        let decoded;
        try {
          decoded = roundTrip(format, value);
        } catch (error) {
          return void expect(error.code).toBe('ERR_SERIALIZATION');
        }
        roundTripCount++;
        deepStrictEqual(decoded, value);
      },
    ),
    { numRuns: 1500 },
  );
  expect(roundTripCount).toBeGreaterThan(700);
  expect(() => roundTrip(format, { a: [1, undefined] })).toThrow(createErrorMatcher("value['a'][1]"));
});

test('corrupt CBOR is rejected, whatever its length fields contain', () => {
  const good = getBytes(
    envelopes.find(({ name, serializer }) => name === 'nested payload' && serializer === 'jackson-cbor'),
  );
  const invalidLengths = ['9bffffffffffffffff', '5affffffff', 'baffffffff', '81'.repeat(100_000), '7f4100ff', '0000'];
  const truncations = Array.from(good.keys(), (length) => good.subarray(0, length));
  for (const bytes of [...truncations, ...invalidLengths.map((hex) => getBytes({ hex }))]) {
    expect(() => readCbor(bytes)).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
  }
});

const createErrorMatcher = (subject) =>
  expect.objectContaining({ code: 'ERR_SERIALIZATION', message: expect.stringContaining(subject) });

test.each([
  [{ payload: { note: '\ud800' } }, "value['note']"],
  [{ headers: { trace: '\ud800' } }, "'trace'"],
  [{ messageType: '\ud800' }, "'messageType'"],
  [{ destination: '\ud800' }, "'destination'"],
])('cbor rejects an unpaired surrogate and names its field (%#)', (changes, subject) => {
  expect(() => SERIALIZERS.cbor.encode({ ...fields, ...changes })).toThrow(createErrorMatcher(subject));
});

test('json rejects a bigint that would be decoded as an inexact number', () => {
  const largest = 10n ** 1000n - 1n;
  expect(roundTrip('json', [largest, -largest, 1n])).toEqual([largest, -largest, 1n]);
  for (const integer of [largest + 1n, -largest - 1n]) {
    expect(() => roundTrip('json', [integer])).toThrow(createErrorMatcher('value[0]'));
  }
});

test.each(['json', 'cbor'])('%s calls no toJSON', (format) => {
  expect(roundTrip(format, Object.defineProperty({ a: 1 }, 'toJSON', { value: () => 7 }))).toEqual({ a: 1 });
  expect(roundTrip(format, Object.assign([1, 2n], { toJSON: () => 7 }))).toEqual([1, 2n]);
  expect(roundTrip(format, JSON.rawJSON('7'))).toEqual({ rawJSON: '7' });
});
