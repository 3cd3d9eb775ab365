import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseEvents, parseMessages } from '#internal/client/parser.js';

const LITERALS: [string, unknown][] = [
  ['5E0', 5n],
  ['-9223372036854775807E0', 1n - 2n ** 63n],
  ['9007199254740991', 2 ** 53 - 1],
  ['1.5E0', 1.5],
  ['0.12345678901234567', 0.12345678901234566],
  ['"5E0"', '5E0'],
  ['"[5E0,9007199254740993]"', '[5E0,9007199254740993]'],
  ['"\\u00005E0"', '\x005E0'],
  ['{"a:5E0,":null}', { 'a:5E0,': null }],
];

test.each([
  ['messages', parseMessages, 2 ** 53],
  ['events', parseEvents, 2n ** 53n + 1n],
])('only the integers of %s become bigints', async (_name, parse, unmarkedValue) => {
  const literal = fc.constantFrom(...LITERALS, ['9007199254740993', unmarkedValue]);
  const check = ([firstText, first], rest) => {
    const batch = parse(`[{"__proto__":${firstText}},[${rest.map(([text]) => text)}]]`);
    expect([Object.entries(batch[0] as object), batch[1]]).toEqual([
      [['__proto__', first]],
      rest.map(([, value]) => value),
    ]);
  };
  await fc.assert(fc.property(literal, fc.array(literal, { maxLength: 3 }), check), { numRuns: 300 });
});
