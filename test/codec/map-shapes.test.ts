import { execFileSync } from 'node:child_process';
import * as fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';
import { ShapeCache } from '#internal/common/object-shapes.js';

const REPEAT_COUNT = 600;
const KEYS = [
  'a',
  'b',
  'ab',
  '0',
  '7',
  '',
  'é',
  'toString',
  '__proto__',
  'constructor',
  '"',
  '\\',
  '\u2028',
  '":0,"injected',
  ...[3, 4, 7, 8, 23, 24, 62, 63].map((length) => 'k'.repeat(length)),
];

function repeatRoundTrip(value) {
  for (let count = 0; count < REPEAT_COUNT; count++) decodeValue(encodeValue(value));
}

test('an object round-trips with its key order after a similar object has been cached', async () => {
  const keys = fc.shuffledSubarray(KEYS, { minLength: 3, maxLength: 3 });
  const createObject = (suffix, value) => Object.fromEntries(['first', 'second', ...suffix].map((key) => [key, value]));
  const property = fc.property(keys, keys, (cachedKeys, otherKeys) => {
    repeatRoundTrip(createObject(cachedKeys, 1));
    for (const suffix of [cachedKeys, otherKeys, [...cachedKeys.slice(0, 2), 'last']]) {
      const value = createObject(suffix, createObject(otherKeys, 1.5));
      const decoded = decodeValue(encodeValue(value));
      expect(JSON.stringify(decoded)).toBe(JSON.stringify(value));
      expect(Object.getPrototypeOf(decoded)).toBe(Object.prototype);
    }
  });
  await fc.assert(property, { numRuns: 60, seed: 1 });
});

test('a map with a cached shape is rejected if it is truncated at any byte', () => {
  const value = { id: 1, url: 'text', price: 1.5, mobile: true, country: null };
  repeatRoundTrip(value);
  const bytes = encodeValue(value);
  for (let end = 1; end < bytes.length; end++) {
    expect(() => decodeValue(bytes, 0, end)).toThrow(expect.objectContaining({ name: 'WireError' }));
  }
});

test.each([
  ['a __proto__ key', 'a2695f5f70726f746f5f5fa1616101616202', '{"__proto__":{"a":1},"b":2}'],
  ['a repeated key', 'a3616101616202616103', '{"a":3,"b":2}'],
  ['a key that is a number', 'a2616101070a', '{"7":10,"a":1}'],
  ['a key with a longer head than it needs', 'a27801610162616102', '{"a":1,"aa":2}'],
])('a map with %s is decoded alike before and after its shape is cached', (_, hex, json) => {
  for (let count = 0; count < REPEAT_COUNT; count++) {
    const decoded = decodeValue(Buffer.from(hex, 'hex'));
    expect(JSON.stringify(decoded)).toBe(json);
    expect(Object.getPrototypeOf(decoded)).toBe(Object.prototype);
  }
});

test('keys that differ in one byte at any offset stay distinct', () => {
  for (let length = 1; length <= 64; length++) {
    const keys = Array.from({ length }, (_, index) => `${'a'.repeat(index)}b`.padEnd(length, 'a'));
    const values = keys.map((key) => ({ [key]: 1 }));
    expect(decodeValue(encodeValue([values, values]))).toEqual([values, values]);
  }
});

test('a frequent shape is decoded in a process that disallows code generation', () => {
  const script = `import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';
    const values = Array.from({ length: ${REPEAT_COUNT} }, (_, id) => ({ id, unit: 'box' }));
    console.log(JSON.stringify(decodeValue(encodeValue(values)).at(-1)));`;
  const flags = ['--disallow-code-generation-from-strings', '--input-type=module', '--eval', script];
  expect(JSON.parse(String(execFileSync(process.execPath, flags)))).toEqual({ id: REPEAT_COUNT - 1, unit: 'box' });
});

test('all caches together compile at a bounded rate, however many shapes are frequent', () => {
  let now = performance.now() + 3_600_000;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const caches = [new ShapeCache(), new ShapeCache()];
  let lastShapeId = 0;
  /** Returns how many of `shapeCount` new shapes of 24 keys get a factory. */
  function countFactories(shapeCount: number): number {
    const shapeIds = Array.from({ length: shapeCount }, () => ++lastShapeId);
    return shapeIds.filter((id) => {
      const keys = Array.from({ length: 24 }, (_, index) => `k${id}_${index}`);
      for (let count = 0; count < 100; count++) if (caches[id % 2].findFactory(keys, keys.length, id)) return true;
      return false;
    }).length;
  }
  expect(countFactories(1500)).toBe(768);
  now += 10_000;
  expect(countFactories(500)).toBe(80);
});
