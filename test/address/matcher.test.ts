import { describe, expect, it } from 'vitest';
import { createMatcher, naiveMatch } from './support.js';

describe('values', () => {
  it('match once per add, and can be removed singly or all together', () => {
    const matcher = createMatcher().add('a.?', 1).add('a.?', 2).add('a.?', 1).add('a.?', undefined);
    expect(matcher.match('a.b')).toEqual([1, 2, 1, undefined]);
    expect([matcher.remove('a.?', 1), matcher.remove('a.?', 3), matcher.remove('a.b')]).toEqual([true, false, false]);
    expect(matcher.remove('a.?', undefined)).toBe(true);
    expect(matcher.match('a.b')).toEqual([2, 1]);
    expect([matcher.remove('a.?'), matcher.size, matcher.nodeCount]).toEqual([true, 0, 0]);
  });

  it('are returned in an array that the caller may modify', () => {
    const matcher = createMatcher().add('a', 1).add('a', 2);
    matcher.match('a').length = 0;
    matcher.match('b').push(3);
    expect([matcher.match('a'), matcher.match('b')]).toEqual([[1, 2], []]);
  });

  it('keep their order when many values of one pattern are removed', () => {
    const matcher = createMatcher();
    const values = Array.from({ length: 100_000 }, (_, value) => value);
    for (const value of values) matcher.add('a', value);
    for (const value of values.toReversed()) if (value % 1000 !== 0) matcher.remove('a', value);
    expect(matcher.match('a')).toEqual(values.filter((value) => value % 1000 === 0));
  });

  it('are independent between interleaved matchers, and are removed by clear', () => {
    const [first, second] = [createMatcher().add('a', 1), createMatcher().add('*', 2)];
    expect([first.match('a'), second.match('a'), first.match('b')]).toEqual([[1], [2], []]);
    first.clear();
    expect([first.match('a'), first.nodeCount, second.match('a')]).toEqual([[], 0, [2]]);
  });
});

describe('scale', () => {
  it('finds each of many patterns while its tables grow and shrink', () => {
    const matcher = createMatcher();
    const numbers = Array.from({ length: 60_000 }, (_, number) => number);
    const topic = (number: number, middle = 'x') => `site${number % 97}.${middle}.a-long-device-name-${number}`;
    const pattern = (number: number) => topic(number, ['x', '?', '*'][number % 3]);
    const found = () => numbers.flatMap((number) => matcher.match(topic(number)));
    for (const number of numbers) matcher.add(pattern(number), number);
    expect(found()).toEqual(numbers);
    for (const number of numbers) if (number % 50 !== 0) matcher.remove(pattern(number));
    expect(found()).toEqual(numbers.filter((number) => number % 50 === 0));
    for (const number of numbers) matcher.remove(pattern(number));
    expect(matcher.nodeCount).toBe(0);
  });

  it('returns thousands of matching patterns, then a few', () => {
    const matcher = createMatcher();
    for (let number = 0; number < 5000; number++) matcher.add(`[a>${number}]`, number);
    for (const address of ['[a>', '[>>']) expect(new Set(matcher.match(address)).size).toBe(5000);
    expect(matcher.match('a.7')).toEqual([7]);
  });

  it('terminates on patterns that take exponential time with backtracking', () => {
    const matcher = createMatcher();
    const patterns = ['*.'.repeat(63), '*.a.'.repeat(31), '*.?.'.repeat(31)].map((start) => `${start}x`);
    for (const pattern of patterns) matcher.add(pattern, pattern);
    expect(matcher.match(`${'a.'.repeat(63)}y`)).toEqual([]);
    expect(matcher.match(`${'a.'.repeat(63)}x`).sort()).toEqual(patterns.sort());
  });

  it('agrees with a naive matcher on every short pattern and topic at once', () => {
    const spell = (parts: string[], length: number): string[] =>
      length === 1
        ? parts
        : [...parts, ...spell(parts, length - 1).flatMap((rest) => parts.map((part) => `${part}.${rest}`))];
    const patterns = spell(['a', 'b', '?', '*'], 5).sort();
    const matcher = createMatcher();
    for (const pattern of patterns) matcher.add(pattern, pattern);
    for (const topic of spell(['a', 'b'], 6)) {
      expect(matcher.match(topic).sort(), topic).toEqual(patterns.filter((pattern) => naiveMatch(pattern, topic)));
    }
  });
});

describe('invalid input', () => {
  it('is rejected just above each limit, with no side effect', () => {
    const matcher = createMatcher().add('*', 1);
    expect([matcher.match('é'.repeat(512)), matcher.match('.'.repeat(63))]).toEqual([[1], [1]]);
    for (const method of ['add', 'remove', 'match']) {
      expect(() => matcher[method](`${'é'.repeat(512)}a`, 1)).toThrow(
        expect.objectContaining({ code: 'ERR_LIMIT', limit: 'maxAddressBytes' }),
      );
      expect(() => matcher[method]('.'.repeat(64), 1)).toThrow(
        expect.objectContaining({ code: 'ERR_LIMIT', limit: 'maxAddressSegments' }),
      );
      expect(() => matcher[method](7, 1)).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
    }
    expect([matcher.size, matcher.nodeCount]).toEqual([1, 1]);
  });

  it('is accepted when the limits are raised', () => {
    const deep = 'a.'.repeat(50_000);
    const matcher = createMatcher({ maxAddressBytes: 200_000, maxAddressSegments: 60_000 }).add(`${deep}?`, 1);
    expect([matcher.match(`${deep}b`), matcher.match(`${deep}b.c`)]).toEqual([[1], []]);
  });

  it.each([
    [{ seperator: '/' }, 'seperator'],
    [{ separator: '' }, 'separator'],
    [{ one: '*' }, 'one'],
    [{ many: '.*' }, 'many'],
    [{ terminals: 1 }, 'terminals'],
    [{ maxAddressBytes: 0 }, 'maxAddressBytes'],
  ])('in the options %j is rejected', (options, optionName) => {
    expect(() => createMatcher(options)).toThrow(
      expect.objectContaining({ code: 'ERR_ARGUMENT', message: expect.stringContaining(optionName) }),
    );
  });
});

it.each([1, 63, 64, 200])('returns every value of several patterns with %i values each', (count) => {
  const matcher = createMatcher();
  const expected = Array.from({ length: 2 * count }, (_, index) => [index]);
  for (const value of expected) matcher.add(value[0] < count ? 'a.?' : 'a.*', value);
  expect(matcher.match('a.b').sort(([a], [b]) => a - b)).toEqual(expected);
});
