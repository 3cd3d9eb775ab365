import * as fc from 'fast-check';
import { PatternError } from 'hotrail';
import { afterAll, describe, expect, test } from 'vitest';
import { createLinearMatcher } from '#internal/filters/automata/linear.js';
import { buildPrefilter, buildTable } from '#internal/filters/automata/table.js';
import { FilterCompiler } from '#internal/filters/compiler.js';
import { PatternRejection } from '#internal/filters/java/tree.js';
import { buildSimpleTable } from '#internal/filters/simple-patterns.js';
import { mutateText } from '../support/mutated.js';
import { readVectors } from '../support/vectors.js';
import { createValueFilters, filterTexts } from './support.js';

const { texts, cases, malformed } = readVectors('java-patterns');
const compiler = new FilterCompiler();
afterAll(() => compiler.close());

describe('results recorded from Java 17', () => {
  const getMatchingTexts = (results: string) => texts.filter((_, index) => results[index] === '1');

  test.each<[string, string]>(cases)('%s', async (pattern, results) => {
    const compiled = await compiler.compile(createValueFilters(pattern));
    expect(compiled.slow).toBeUndefined();
    expect(await filterTexts(compiled, texts)).toEqual(getMatchingTexts(results));
  });

  test("the thread's compiler also gives the same results for the patterns that do not need it", async () => {
    for (const [pattern, results] of cases.filter(([pattern]) => buildSimpleTable(pattern))) {
      const tables = [{ attribute: 'v', value: buildTable(pattern, 300) }];
      expect(await filterTexts({ tables }, texts), pattern).toEqual(getMatchingTexts(results));
    }
  });

  test('re2js gives the same results or rejects the pattern', () => {
    let comparedCount = 0;
    for (const [pattern, results] of cases) {
      let matcher;
      try {
        matcher = createLinearMatcher(pattern);
      } catch (error) {
        expect(error).toBeInstanceOf(PatternRejection);
        continue;
      }
      expect(texts.filter(matcher.matches), pattern).toEqual(getMatchingTexts(results));
      comparedCount++;
    }
    expect(comparedCount).toBeGreaterThan(55);
  });

  test("a pattern's prefilter accepts every text that the pattern matches", async () => {
    for (const [pattern, results] of cases) {
      const tables = [{ attribute: 'v', value: buildPrefilter(pattern, 300) }];
      expect(await filterTexts({ tables }, getMatchingTexts(results)), pattern).toEqual(getMatchingTexts(results));
    }
  });

  test.each<string>(malformed)('%s is malformed', async (pattern) => {
    await expect(compiler.compile(createValueFilters(pattern))).rejects.toThrow(PatternError);
  });
});

test.each([
  ['(.)\\1', 'back-reference'],
  ['(?>a|ab)c', 'atomic group'],
  ['(ab)++', 'possessively'],
  ['\\X', '\\X is not supported'],
  ['\\p{InGreek}', 'name its script'],
  ['(a{1000}){1000}', '20000'],
  ['.*a.{20}\\b', 'too large for a table'],
  [`${'('.repeat(300)}${')'.repeat(300)}`, 'nested'],
])('%s is rejected with its reason', async (pattern, reason) => {
  const error = await compiler
    .compile([...createValueFilters('a'), ...createValueFilters(pattern)])
    .catch((error) => error);
  expect(error).toMatchObject({ code: 'ERR_PATTERN', key: 'filters[1].value' });
  expect(error.message).toContain(reason);
});

test('syntax shared with JavaScript gives the same results as RegExp', async () => {
  const { pattern } = fc.letrec((tie) => ({
    atom: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom('a', 'b', 'é', '😀', '.', '[ab]', '[^a]', '\\d', '\\W'),
      tie('pattern').map((body) => `(${body})`),
    ),
    item: fc.oneof(
      { maxDepth: 3, withCrossShrink: true },
      { weight: 3, arbitrary: fc.constantFrom('a', '.*') },
      {
        weight: 6,
        arbitrary: fc.tuple(tie('atom'), fc.constantFrom('', '*', '+', '?', '{0,2}')).map((x) => x.join('')),
      },
      { weight: 1, arbitrary: fc.tuple(fc.constantFrom('(?=', '(?!'), tie('atom')).map((x) => `${x.join('')})`) },
    ),
    branch: fc.array(tie('item'), { minLength: 1, maxLength: 3 }).map((items) => items.join('')),
    pattern: fc.array(tie('branch'), { minLength: 1, maxLength: 2 }).map((branches) => branches.join('|')),
  }));
  const samples = fc.array(fc.string({ unit: fc.constantFrom('a', 'b', 'é', '😀', '1', '\n'), maxLength: 4 }), {
    minLength: 40,
    maxLength: 40,
  });
  await fc.assert(
    fc.property(pattern, samples, async (source: string, values) => {
      const oracle = new RegExp(`^(?:${source})$`, 'u');
      const compiled = await compiler.compile(createValueFilters(source));
      const expected = values.filter((value) => oracle.test(value));
      expect(await filterTexts(compiled, values)).toEqual(expected);
      const prefilter = [{ attribute: 'v', value: buildPrefilter(source, 300) }];
      expect(await filterTexts({ tables: prefilter }, expected)).toEqual(expected);
    }),
    { numRuns: 150 },
  );
});

test('a mutated pattern is rejected, or gives the same results with either DFA and with re2js', async () => {
  const buildUnlessRejected = (build) => {
    try {
      return build();
    } catch (error) {
      if (!(error instanceof PatternRejection)) throw error;
    }
  };
  const fragments = [...'()[]{}|*+?^$\\-.', '&&', '(?i)', '(?x)', '(?!', '(?<=', '\\Q', '\\p{', '\\x{', '{2,}', '{0}'];
  const patterns = cases.map(([pattern]) => pattern);
  let comparedCount = 0;
  await fc.assert(
    fc.property(mutateText(patterns, fragments), async (pattern) => {
      const value = buildUnlessRejected(() => buildTable(pattern, 100));
      const matcher = buildUnlessRejected(() => createLinearMatcher(pattern));
      const simple = buildUnlessRejected(() => buildSimpleTable(pattern));
      if (value && simple) {
        const expected = await filterTexts({ tables: [{ attribute: 'v', value }] }, texts);
        expect(await filterTexts({ tables: [{ attribute: 'v', value: simple }] }, texts)).toEqual(expected);
      }
      if (!value || !matcher) return;
      expect(await filterTexts({ tables: [{ attribute: 'v', value }] }, texts)).toEqual(texts.filter(matcher.matches));
      comparedCount++;
    }),
    { numRuns: 400 },
  );
  expect(comparedCount).toBeGreaterThan(40);
});
