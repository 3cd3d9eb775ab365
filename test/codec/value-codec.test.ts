import { deepStrictEqual } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { runInNewContext } from 'node:vm';
import { Encoder } from 'cbor-x';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';

const roundTrip = (value) => decodeValue(encodeValue(value));

test('any value of the supported types round-trips', async () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withNullPrototype: true,
    stringUnit: fc.integer({ min: 0, max: 0xffff }).map((unit) => String.fromCharCode(unit)),
  });
  await fc.assert(
    fc.property(anything, (value) => deepStrictEqual(roundTrip(value), value)),
    { numRuns: 1500 },
  );
});

test('plain values are written and read as cbor-x does', async () => {
  const library = new Encoder({ useRecords: false });
  const text = fc.string({ unit: fc.constantFrom('a', 'b', 'é', '🚆'), maxLength: 300, size: 'max' });
  const values = [
    text,
    fc.string(),
    fc.maxSafeInteger(),
    fc.integer(),
    fc.bigInt(-(2n ** 65n), 2n ** 65n),
    fc.constantFrom(2n ** 64n, 2n ** 64n - 1n, -(2n ** 64n), 1n - 2n ** 64n),
    fc.double().filter((n) => !Object.is(n, -0)),
    fc.boolean(),
    fc.date({ min: new Date(0), max: new Date(9e12), noInvalidDate: true }),
    fc.constantFrom(null, undefined, Buffer.of(1)),
  ];
  await fc.assert(
    fc.property(fc.anything({ key: fc.oneof(text, fc.stringMatching(/^[ab]{1,6}$/)), values }), (value) => {
      expect(encodeValue(value)).toEqual(library.encode(value));
      deepStrictEqual(roundTrip(value), value);
    }),
    { numRuns: 500 },
  );
});

test('a long array round-trips with any elements after its numbers, and is rejected if truncated', async () => {
  const numbers = fc.array(fc.oneof(fc.nat(), fc.nat(300), fc.double({ min: 1e-9 })), { maxLength: 200, size: 'max' });
  const others = fc.array(fc.constantFrom(-1, 7, 7n, 'a', null, [1.5]));
  await fc.assert(
    fc.property(numbers, others, (start, rest) => {
      const bytes = encodeValue([...start, ...rest]);
      deepStrictEqual(decodeValue(bytes), [...start, ...rest]);
      expect(() => decodeValue(bytes, 0, bytes.length - 1)).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
    }),
  );
});

test.each([
  ['a __proto__ key', JSON.parse('{"a":1,"__proto__":{"admin":true}}')],
  ['keys that shadow Object', { constructor: null, hasOwnProperty: 1, toJSON: 2 }],
  ['an undefined member', { a: undefined, b: [undefined] }],
  ['negative zero', { a: [-0] }],
  ['a byte order mark', `\ufeff${'x'.repeat(100)}`],
  ['an unpaired surrogate', { '\ud800': `${'x'.repeat(100)}\udc00` }],
  ['integers at every edge', [1n, -1n, 2n ** 64n, -(2n ** 64n), -(2n ** 64n) - 1n, -(7n ** 999n), 2 ** 53, -(2 ** 32)]],
  ['the last date', new Date(8.64e15 - 1)],
  ['objects inside a Map', new Map<unknown, unknown>([[{ k: 1 }, { v: new Map([[1, {}]]) }]])],
  ['kinds of bytes', [Buffer.from('ab'), new Uint8Array([1]), new Uint8Array([2, 3]).buffer, new BigInt64Array([-1n])]],
  ['a slice of a typed array', new Float64Array([1, 2, 3]).subarray(1)],
  ['a regular expression', /a.b/giu],
  ['a large value', Array.from({ length: 70_000 }, (_, index) => `é${index}`)],
])('%s round-trips', (_, value) => deepStrictEqual(roundTrip(value), value));

test('an invalid date stays invalid', () => expect((roundTrip(new Date(NaN)) as Date).getTime()).toBeNaN());

test('values from another realm are supported', () => {
  const foreign = runInNewContext('({ a: [1], d: new Date(5), m: new Map([[1, 2]]), u: new Uint16Array([7]) })');
  deepStrictEqual(roundTrip(foreign), { a: [1], d: new Date(5), m: new Map([[1, 2]]), u: new Uint16Array([7]) });
});

const cycle: any = { list: [] };
cycle.list.push(cycle);

test.each([
  [{ a: [0, () => {}] }, "value['a'][1]"],
  [Symbol('s'), 'Symbol(s)'],
  [new Map([['k', new URL('http://localhost')]]), "value['k']"],
  [new (class Orders extends Map {})(), 'Orders'],
  [new Error('e'), 'Error'],
  [Promise.resolve(), 'Promise'],
  [new Array(1e9), 'value[0]'],
  [cycle, "value['list'][0]"],
])('an unsupported value is rejected with its path or type (%#)', (value, message) => {
  expect(() => encodeValue(value)).toThrow(
    expect.objectContaining({ code: 'ERR_SERIALIZATION', message: expect.stringContaining(message) }),
  );
});

test.each([10, 10_000])('%i encoded and decoded bytes share no memory with later ones', (size) => {
  const bytes = encodeValue({ data: Buffer.alloc(size, 1), list: new Uint8Array(size).fill(1) });
  roundTrip(Buffer.alloc(size, 2));
  const decoded = decodeValue(bytes);
  bytes.fill(0);
  roundTrip(Buffer.alloc(size * 2, 3));
  deepStrictEqual(decoded, { data: Buffer.alloc(size, 1), list: new Uint8Array(size).fill(1) });
});

test.each([
  ['valid', 0],
  ['truncated', 1],
])('the decoder does not keep the memory of %s input alive', (_, missingByteCount) => {
  const script = `import { setImmediate } from 'node:timers/promises';
    import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';
    function decodeOnce() {
      const bytes = encodeValue(new Array(10_000).fill(1.5));
      try { decodeValue(bytes, 0, bytes.length - ${missingByteCount}); } catch {}
      return new WeakRef(bytes.buffer);
    }
    const memory = decodeOnce();
    await setImmediate();
    gc();
    console.log(memory.deref() === undefined);`;
  const flags = ['--expose-gc', '--input-type=module', '--eval', script];
  expect(String(execFileSync(process.execPath, flags))).toBe('true\n');
});

test('truncated or padded bytes are rejected, regardless of the previous value', () => {
  const bytes = encodeValue({ text: 'x'.repeat(40), real: 1.5, big: 5n, map: new Map([[1, 2]]) });
  for (let length = 0; length < bytes.length; length++) {
    decodeValue(bytes);
    expect(() => decodeValue(bytes.subarray(0, length))).toThrow(expect.objectContaining({ code: 'ERR_WIRE' }));
  }
  expect(() => decodeValue(Buffer.concat([bytes, Buffer.of(0)]))).toThrow(
    expect.objectContaining({ code: 'ERR_WIRE' }),
  );
});

test.each([
  [{ a: 1 }, 'b90001616101'],
  [[true, null, undefined, -2, 1.5, 'é'], '86f5f6f721fb3ff800000000000062c3a9'],
  [Buffer.of(1), '4101'],
  [Uint8Array.of(1), 'd8404101'],
  [7n, '1b0000000000000007'],
  [new Date(1500), 'c1fb3ff8000000000000'],
  [-0, 'd9c8528200d9c852820100'],
  ['\ud800', 'd9c8528200d9c85282024200d8'],
  [{ constructor: 1 }, 'd9c8528200d9c8528203826b636f6e7374727563746f7201'],
  [Object.create(null), 'd9c8528200d9c852820480'],
  [new Map([[1, 2]]), 'd9c8528200d9c8528205820102'],
  [new Set([1]), 'd9c8528200d9c85282068101'],
  [Uint8Array.of(1).buffer, 'd9c8528200d9c85282084101'],
  [/a/g, 'd9c8528200d9c85282098261616167'],
])('the stored encoding does not change (%#)', (value, hex) => {
  expect(encodeValue(value).toString('hex')).toBe(hex);
  deepStrictEqual(decodeValue(Buffer.from(hex, 'hex')), value);
});

test('a getter can encode another value, unless both need cbor-x', () => {
  const createValue = (outer, inner) => ({
    outer,
    get inner() {
      return roundTrip(inner);
    },
  });
  const set = new Set([1]);
  expect(roundTrip(createValue(1, set))).toEqual({ outer: 1, inner: set });
  expect(roundTrip(createValue(set, 1))).toEqual({ outer: set, inner: 1 });
  const nested = { set, member: createValue(1, [1]) };
  expect(roundTrip(nested)).toEqual({ set, member: { outer: 1, inner: [1] } });
  const value = {
    set,
    member: {
      get size() {
        return roundTrip(set).size;
      },
    },
  };
  expect(() => encodeValue(value)).toThrow(expect.objectContaining({ code: 'ERR_SERIALIZATION' }));
  expect(roundTrip(set)).toEqual(set);
});
