import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonFieldReader } from '#internal/codec/json-fields.js';
import { JsonInputParser } from '#internal/codec/json-input.js';
import { INVALID_JSON } from '#internal/engine/kernels/json.js';
import { defaultEngine } from '#internal/engine/load.js';
import { pureEngine } from '#internal/engine/pure/engine.js';
import { JSON5_FRAGMENTS, mutateText } from '../support/mutated.js';
import { readVectors } from '../support/vectors.js';

const NAMES = Buffer.from('\x01a\x03key');
const { cases } = readVectors('json');

function scanText(engine, text: string, maxDepth: number) {
  const bytes = Buffer.from(`ÿ${text}`);
  const result = new Int32Array(5).fill(7);
  const end = engine.json.scan(bytes, 2, maxDepth, NAMES, result);
  if (end === INVALID_JSON) return {};
  const fields = [1, 3].map((index) => bytes.toString('utf8', result[index], result[index + 1]) || null);
  return { value: bytes.toString('utf8', 2, end), needsParsing: result[0] === 1, fields };
}

test('the kernel agrees with the vectors', () => {
  for (const { text, ...expected } of cases) expect(scanText(defaultEngine, text, 4), text).toEqual(expected);
});

test('the kernel agrees with JSON.parse and with the pure kernel', async () => {
  const samples = cases.filter(({ value }) => value !== undefined).map(({ text }) => text);
  const texts = fc.oneof(
    mutateText(samples, [...JSON5_FRAGMENTS, ...'0189.eE+u \t\r\x1f', '"a":', '\\u0061']),
    fc
      .dictionary(fc.constantFrom('a', 'key', 'é'), fc.jsonValue({ stringUnit: 'binary' }))
      .map((value) => JSON.stringify(value)),
  );
  const checkText = (mutatedText: string) => {
    const text = mutatedText.toWellFormed().replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, '');
    const actual = scanText(defaultEngine, text, 1024);
    expect(actual).toEqual(scanText(pureEngine, text, 1024));
    if (actual.value !== text) expect(() => JSON.parse(text)).toThrow(SyntaxError);
    if (actual.value === undefined) return;
    const parsed = JSON.parse(actual.value, (_key, member) => {
      if (typeof member === 'number' && Math.abs(member) >= 2 ** 53) expect(actual.needsParsing).toBe(true);
      return member;
    });
    if (actual.needsParsing) return;
    expect(actual.fields.map((field) => (field === null ? undefined : JSON.parse(field)))).toEqual([
      parsed?.a,
      parsed?.key,
    ]);
  };
  await fc.assert(fc.property(texts, checkText), { numRuns: 3000 });
});

test.each(['key', 'é', 'a"b', '__proto__', '\ud800', 'x'.repeat(256), ''])(
  'the field %j is that of the value',
  (name) => {
    const members = ['"a\\\\b"', '7', '9007199254740993', 'true', '[1]'].map(
      (field) => `${JSON.stringify(name)}:${field}`,
    );
    const text = ['{"\ufffd":1}', '["a"]', '"a"', ...members.map((member) => `{"n":{},${member}}`)].join('\n');
    const limits = { maxLineBytes: 1000, maxDepth: 4, maxValues: 10 };
    const getField = (value) => Object.getOwnPropertyDescriptor(value, name)?.value;
    const fields: unknown[] = [];
    const reader = new JsonFieldReader(defaultEngine.json, [name]);
    new JsonInputParser(Buffer.from(text), reader, limits, true, (source) =>
      fields.push(getField(source.fields)),
    ).parseSlice(Infinity);
    expect(fields).toEqual([undefined, undefined, undefined, 'a\\b', 7, 9007199254740993n, true, [1]]);
  },
);
