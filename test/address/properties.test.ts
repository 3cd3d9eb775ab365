import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { AddressIndex } from '#internal/address/address-index.js';
import { matcherFactory } from '#internal/address/matcher.js';
import { createSyntax, parseAddress } from '#internal/address/syntax.js';
import { REJECTED } from '#internal/engine/kernels/trie.js';
import { pureEngine } from '#internal/engine/pure/engine.js';
import { createMatcher, engine, naiveMatch } from './support.js';

const createLongSegment = (length: number, middle: string) => middle.padStart(length >> 1, 'x').padEnd(length, 'x');
// Lengths around the kernels' word and vector sizes, and strings that a lossy encoding would make equal.
const EDGE_CASE_SEGMENTS = [
  ...[6, 7, 8, 9, 15, 16, 17, 33, 70].flatMap((length) =>
    ['a', 'A', 'b'].map((middle) => createLongSegment(length, middle)),
  ),
  ...['\0', 'a\0', 'é', 'É', 'Į', 'š', '\ud83d', '\ude00', '\ufffd', '😀', '日本語', '@', '`', 'Z', 'z', '{', '**'],
];

const words = fc
  .uniqueArray(fc.constantFrom(...EDGE_CASE_SEGMENTS), { maxLength: 4 })
  .map((rare) => [...rare, 'a', 'A', 'b', '']);
const createSequenceArbitrary = (parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 5 });
const createAddressArbitrary = (parts: string[]) =>
  fc.oneof(
    createSequenceArbitrary([...parts, '?', '*', '*']).map((segments) => segments.join('.')),
    fc
      .tuple(createSequenceArbitrary([...parts, '', '*']), fc.constantFrom(']', '>'))
      .map(([sections, end]) => `[${sections.join('>')}${end}`)
      .filter((text) => text.length > 2 && !text.endsWith('>]')),
  );
const histories = words.chain((parts) =>
  fc.array(
    fc.tuple(fc.constantFrom('add', 'add', 'remove', 'match', 'match'), createAddressArbitrary(parts), fc.nat()),
    {
      maxLength: 150,
      size: 'max',
    },
  ),
);

it('agrees with a naive matcher through any adds and removals, and frees everything', async () => {
  await fc.assert(
    fc.property(histories, (steps) => {
      const index = new AddressIndex(engine);
      const model = [];
      for (const [step, [action, text, pick]] of steps.entries()) {
        if (action === 'add') model.push({ id: index.add(text, step), text, step });
        else if (action === 'match') {
          expect(index.match(text)).toEqual(model.filter((row) => naiveMatch(row.text, text)).map((row) => row.step));
        } else if (model.length > 0) index.remove(model.splice(pick % model.length, 1)[0].id);
      }
      expect(index.size).toBe(model.length);
      for (const { id } of model) index.remove(id);
      expect([index.size, index.nodeCount, index.symbolCount]).toEqual([0, 0, 0]);
    }),
    { numRuns: 300 },
  );
});

it('returns the same values, order and node count as the pure engine', async () => {
  await fc.assert(
    fc.property(histories, (steps) => {
      const [ours, pure] = [createMatcher(), matcherFactory(pureEngine)()].map((matcher) =>
        steps.map(([action, text, pick], step) => {
          if (action === 'add') return matcher.add(text, step).nodeCount;
          return action === 'match' ? matcher.match(text) : matcher.remove(steps[pick % steps.length][1]);
        }),
      );
      expect(ours).toEqual(pure);
    }),
    { numRuns: 150 },
  );
});

it('agrees with a naive matcher under any separator and wildcards', async () => {
  const syntaxes = fc.record({
    separator: fc.constantFrom('/', '::', '→', '😀', '\0', 'Z'),
    one: fc.constantFrom('+', 'é', '{any-one-segment}'),
    many: fc.constantFrom('#', '++', '{any-number-of-segments}'),
    oneMatchesEmpty: fc.boolean(),
    terminals: fc.boolean(),
  });
  const cases = fc.tuple(syntaxes, words).chain(([syntax, parts]) => {
    const topic = createSequenceArbitrary([...parts, ':', syntax.one, syntax.many]).map((list) =>
      list.join(syntax.separator),
    );
    return fc.tuple(
      fc.constant(syntax),
      fc.array(fc.oneof(topic, createAddressArbitrary(parts)), { maxLength: 40, size: 'max' }),
    );
  });
  await fc.assert(
    fc.property(cases, ([syntax, texts]) => {
      const matcher = createMatcher(syntax);
      for (const text of texts) matcher.add(text, text);
      for (const text of texts) {
        expect(matcher.match(text).sort()).toEqual(texts.filter((other) => naiveMatch(other, text, syntax)).sort());
      }
    }),
    { numRuns: 200 },
  );
});

it('rejects in the kernel exactly what the parser rejects', async () => {
  const unit = fc.constantFrom('[', ']', '>', '.', 'a', 'é', '日', '😀', '\ud83d', '\ude00');
  const limits = fc.record({
    maxAddressBytes: fc.integer({ min: 1, max: 70 }),
    maxAddressSegments: fc.integer({ min: 1, max: 6 }),
  });
  const texts = fc.tuple(fc.constantFrom('', '['), fc.string({ unit, maxLength: 40, size: 'max' }), unit);
  await fc.assert(
    fc.property(texts, limits, (pieces, given) => {
      const text = pieces.join('');
      const syntax = createSyntax(given);
      const trie = engine.trie.create(syntax);
      let valid = true;
      try {
        parseAddress(text, syntax);
      } catch {
        valid = false;
      }
      const answers = [trie.match(text), trie.add(text), trie.find(text), trie.remove(text)];
      expect(answers.map((answer) => answer !== REJECTED)).toEqual([valid, valid, valid, valid]);
    }),
    { numRuns: 3000 },
  );
});

it('hashes a string independently of earlier matches, with few collisions', async () => {
  const matcher = createMatcher();
  const { hash } = engine.trie;
  const text = fc.oneof(
    fc.stringMatching(/^[a-c.]{0,70}$/),
    fc.string({ unit: 'binary' }).map((tail) => `a${tail}`),
  );
  await fc.assert(
    fc.property(text, text, (address, other) => {
      const alone = hash(address);
      matcher.match(address);
      expect(hash(address)).toBe(alone);
      matcher.match(`${other}.and.a.longer.tail`);
      expect(hash(address)).toBe(alone);
    }),
  );
  for (const spell of [(n) => `${n}`, (n) => `a.b.${n}.c`, (n) => `fleet.depot.${n}.a-rather-long-name.of.a.reading`]) {
    const buckets = new Set(Array.from({ length: 4096 }, (_, n) => hash(spell(n)) & 0xffff));
    expect(buckets.size).toBeGreaterThan(3700);
  }
});
