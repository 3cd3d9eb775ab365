import { describe, expect, it } from 'vitest';
import { AddressIndex } from '#internal/address/address-index.js';
import { parseTerminal } from '#internal/address/syntax.js';
import { readVectors } from '../support/vectors.js';
import { createMatcher, engine, matches } from './support.js';

const topics = readVectors('topics');
const terminals = readVectors('terminals');
const expected = (match: boolean) => (match ? ['found'] : []);

describe('topics', () => {
  it('match the vectors, once even if the pattern matches in several ways', () => {
    for (const { pattern, topic, match } of topics.cases) {
      expect(matches(pattern, topic), `${pattern} on ${topic}`).toEqual(expected(match));
    }
  });

  it('differ from xbus only in having one matcher, and in taking digits and dollars as text', () => {
    const differing = topics.cases.filter((row) => row.original);
    expect(new Set(differing.map((row) => row.why))).toEqual(
      new Set(['replay-matcher', 'numeric-alias', 'leading-number', 'dollar-name']),
    );
    for (const { pattern, topic, original } of differing) {
      const match = matches(pattern, topic).length > 0;
      expect({ live: match, replay: match }, `${pattern} on ${topic}`).not.toEqual(original);
    }
  });

  it('match the same when all the patterns share one trie', () => {
    const index = new AddressIndex(engine);
    for (const row of topics.cases) index.add(row.pattern, row);
    for (const row of topics.cases) expect(index.match(row.topic).includes(row), row.pattern).toBe(row.match);
  });
});

describe('terminals', () => {
  it('match as recorded, in both directions', () => {
    for (const { a, b, match } of terminals.cases) {
      expect(matches(a, b), `${a} on ${b}`).toEqual(expected(match));
      expect(matches(b, a), `${b} on ${a}`).toEqual(expected(match));
    }
  });

  it('parse into the recorded sections', () => {
    for (const { text, sections, open } of terminals.valid) {
      expect(parseTerminal(text)).toEqual({ terminal: true, segments: sections, open });
      expect(matches(text, text)).toEqual(['found']);
    }
  });

  it("may start with the vendor's name, which Lightrail rejects", () => {
    const differing = terminals.valid.filter((row) => row.original === 'rejected').map((row) => row.text);
    expect(differing).toEqual(['[Xylasoft>a]', '[xylasoftware>']);
    for (const text of differing) expect(matches(text, text.toUpperCase())).toEqual(['found']);
  });

  it('are rejected for the recorded reason', () => {
    const matcher = createMatcher();
    for (const { text, reason } of terminals.invalid) {
      const refusal = expect.objectContaining({ code: 'ERR_ADDRESS', reason, address: text });
      expect(() => parseTerminal(text), text).toThrow(refusal);
      if (!text.startsWith('[')) continue;
      expect(() => matcher.add(text, 1), text).toThrow(refusal);
      expect(() => matcher.match(text), text).toThrow(refusal);
      expect(() => matcher.remove(text), text).toThrow(refusal);
    }
    expect(matcher.nodeCount).toBe(0);
  });
});

describe("between topics and terminals, the pattern's syntax selects the rule", () => {
  it.each([
    ['a.b.c', '[a>b>c]', true],
    ['a.b.c', '[A>b>c]', false],
    ['a.b.c', '[a>>c]', false],
    ['a..c', '[a>>c]', true],
    ['a.?.c', '[a>>c]', true],
    ['a.b', '[a>', false],
    ['a', '[a>', true],
    ['a.*', '[a>b>', true],
    ['a.b', '[a.b]', false],
    ['?', '[a.b]', true],
    ['[a>b>c]', 'a.b.c', true],
    ['[a>b>c]', 'A.B.c', true],
    ['[a>b>c]', 'a..c', false],
    ['[a>b>c]', 'a.?.c', false],
    ['[a>b>c]', 'a.*', false],
    ['[a>>c]', 'a..c', true],
    ['[a>', 'a', true],
    ['[a>', 'a.b.c', true],
    ['[a>>', 'a', false],
    ['[a>*]', 'a.b', false],
    ['[a>*]', 'a.*', true],
    ['[é]', 'É', false],
  ])('%s on %s: %s', (pattern, address, match) => {
    expect(matches(pattern, address)).toEqual(expected(match));
  });
});
