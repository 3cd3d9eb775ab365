import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_LITERAL_COUNT, restoreExactIntegers } from '#internal/codec/exact-json.js';

const LITERALS: [string, unknown][] = [
  ['9007199254740991', 2 ** 53 - 1],
  ['9007199254740992', 2n ** 53n],
  ['9007199254740993', 2n ** 53n + 1n],
  ['9007199254740993.0', 2 ** 53],
  ['9.007199254740992E+15', 2 ** 53],
  ['-1700000000123456789', -1700000000123456789n],
  ['100000000000000000000', 10n ** 20n],
  ['1000000000000000000000000', 1e24],
  ['1e20', 1e20],
  ['"a:-1700000000123456788"', 'a:-1700000000123456788'],
  ['" 100000000000000000000"', ' 100000000000000000000'],
  ['null', null],
];

test('each literal keeps its own value, also if another one rounds to the same number', async () => {
  const literal = fc.constantFrom(...LITERALS);
  const check = ([firstText, first], rest) => {
    const text = `{"__proto__":${firstText},"list":[${rest.map(([source]) => source).join(',\n')}]}`;
    const { list, ...others } = restoreExactIntegers(JSON.parse(text), text, 24) as any;
    expect([Object.entries(others), list]).toEqual([[['__proto__', first]], rest.map(([, value]) => value)]);
    expect(restoreExactIntegers(JSON.parse(firstText), firstText, 24)).toBe(first);
  };
  await fc.assert(fc.property(literal, fc.array(literal, { maxLength: 3 }), check), { numRuns: 500 });
});

test('an integer is exact also after more than MAX_LITERAL_COUNT matches inside a string', () => {
  for (const matchCount of [MAX_LITERAL_COUNT - 1, MAX_LITERAL_COUNT, MAX_LITERAL_COUNT + 1]) {
    const padding = ' 1e1'.repeat(matchCount);
    const text = `["${padding}",9007199254740993]`;
    expect(restoreExactIntegers(JSON.parse(text), text, 24)).toEqual([padding, 2n ** 53n + 1n]);
  }
});
