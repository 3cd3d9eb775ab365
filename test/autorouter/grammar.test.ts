import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compileWildcard } from '#internal/adapters/autorouter/protocol/address.js';
import { composeBody, composeMessage, splitIntoValues } from '#internal/adapters/autorouter/protocol/compose.js';
import { normalizeEscapes, unescapeBytes } from '#internal/adapters/autorouter/protocol/escapes.js';
import { getMethod, getStamp, getTokens } from '#internal/adapters/autorouter/protocol/message.js';
import { Parser } from '#internal/adapters/autorouter/protocol/parser.js';
import { hasHeaderAt, MessageReader } from '#internal/adapters/autorouter/protocol/reader.js';
import { readVectors } from '../support/vectors.js';

const vectors = readVectors('autorouter');
const parser = new Parser('router', 5120);
const GOOD = '|oven|event|GOOD|host||K|v|||';

function read(chunks: string[], using: any = parser) {
  const messages: any[] = [];
  const problems: string[] = [];
  const reader = new MessageReader(using, {
    onMessage: (message) => messages.push(message),
    onMalformed: (problem) => problems.push(problem),
  });
  for (const chunk of chunks) reader.push(chunk);
  return { messages, texts: messages.map(({ text }) => text), problems, pending: reader.partialMessage };
}

const getAddressFields = ({ instance = null, object, parents, node = 'nodea' }) => ({
  instance,
  object,
  parents,
  node,
});

function getFields(message) {
  const [tid = null, timestamp = null] = getStamp(message);
  const [target, sender] = [message.target, message.sender].map(getAddressFields);
  return { target, sender, mode: message.mode, method: getMethod(message), tid, timestamp, tokens: getTokens(message) };
}

describe('parse vectors', () => {
  const expectBadAddress = () => ({ error: 'bad_address' });
  const recommended = {
    p039: expectBadAddress,
    p045: expectBadAddress,
    p049: (observed) => ({ ...observed, target: { ...observed.target, parents: ['l17#lot', 'b2#bay'] } }),
    p054: expectBadAddress,
    p055: expectBadAddress,
    p056: expectBadAddress,
  };

  test.each<any>(vectors.parse)('$id $title', ({ id, wire, expect: observed }) => {
    const { messages, problems } = read([`${wire}\n`]);
    const outcome = messages.length > 0 ? getFields(messages[0]) : { error: problems[0] ?? 'empty' };
    expect(outcome).toEqual(recommended[id]?.(observed) ?? observed);
  });
});

describe('framing vectors', () => {
  const both = { messages: ['|oven|event|ONE|host|||', '|oven|event|TWO|host||K|v|||'], pending: '' };
  const recommended = { f013: both, f015: both };

  test.each<any>(vectors.framing)('$id $title', ({ id, chunks, expect: observed }) => {
    const frames: string[] = [];
    const recording = { maxBytes: 5120, parse: (text) => frames.push(text) && parser.parse(text) };
    const { texts, problems, pending } = read(chunks, recording);
    const { messages, pending: tail } = recommended[id] ?? observed;
    // The vectors list the frames that reach the parser. Only f016 has an invalid one.
    expect(id === 'f016' ? frames : texts).toEqual(messages);
    expect(pending).toBe(tail);
    if (id === 'f017') expect(problems).toEqual([]);
  });
});

describe('malformed input never loses the next message', () => {
  const long = 'y'.repeat(6000);
  test.each([
    ['a line without its last bar', '|oven|event|X|host\n', 'unterminated'],
    ['a line that ends in a value', '|oven|event|X|host||K|v\n', 'unterminated'],
    ['a truncated mode', '|oven|ev', 'unterminated'],
    ['a truncated header', '|oven|event|SI', 'unterminated'],
    ['a header without a bar', '|oven|event|X|host', 'unterminated'],
    ['a zero byte', '|oven|event|X|host||K|a\0b|||', 'zero_byte'],
    ['an oversized message', `|oven|event|X|host||K|${long}|||`, 'message_too_long'],
    ['an oversized line', `|oven|event|X|host||K|${long}|\n`, 'message_too_long'],
    ['an oversized message with no end', `|oven|event|X|host||K|${long.repeat(40)}`, 'message_too_long'],
    ['a newline in the method', '|oven|event|A\nB|host|||', 'newline_in_header'],
    ['a wildcard sender', '|oven|event|X|*|||', 'bad_address'],
    ['words', 'hello there', 'no_leading_delimiter'],
    ['a byte order mark', '\xef\xbb\xbf', 'no_leading_delimiter'],
  ])('%s', (_title, bad, problem) => {
    const stream = bad + GOOD;
    for (const chunks of [[stream], [bad, GOOD], stream.match(/.{1,1000}/gs)]) {
      expect(read(chunks)).toMatchObject({ texts: [GOOD], problems: [problem], pending: '' });
    }
  });

  test('a terminator can share its third bar with the next message', () => {
    expect(read([`|a|event|X|b||${GOOD}`]).texts).toEqual(['|a|event|X|b|||', GOOD]);
  });

  test('any line of random fragments', async () => {
    const noise = fc.array(fc.constantFrom('|', '||', '\n', '\r', '\0', 'event', 'oven', 'x'.repeat(600), '\\', ' '));
    await fc.assert(
      fc.property(noise, (parts) => {
        expect(read([`${parts.join('')}\n${GOOD}`]).texts.at(-1)).toBe(GOOD);
      }),
      { numRuns: 2000 },
    );
  });

  test('a tail stays bounded', () => {
    expect(read(Array(2000).fill('|a|event|X|b'.repeat(20))).pending.length).toBeLessThanOrEqual(5120);
  });
});

test('chunk boundaries do not affect the result', async () => {
  const bodies = ['|a|event|X|b', '|a|query|Y|b|t1||K|event|m|s', '|a|event|X|b||K|two\nlines'];
  const message = fc.tuple(
    fc.constantFrom(...bodies),
    fc.constantFrom('|||', '|\n', '|\r\n', '||\n', '|||\n', '||||\n'),
  );
  await fc.assert(
    fc.property(fc.array(message), fc.integer({ min: 1, max: 30 }), (messages, size) => {
      const chunks =
        messages
          .flat()
          .join('')
          .match(new RegExp(`.{1,${size}}`, 'gs')) ?? [];
      expect(read(chunks)).toMatchObject({ texts: messages.map(([body]) => `${body}|||`), problems: [] });
    }),
    { numRuns: 500 },
  );
});

describe('escapes', () => {
  const part = fc.oneof(
    fc.constantFrom('|', '|||', '\n', '\\', '\\174', 'event', 'router'),
    fc.integer({ min: 0, max: 255 }).map((code) => String.fromCharCode(code)),
  );
  const bytes = fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join(''));
  const header = { target: 'a', mode: 'event', method: 'M', sender: 'b', stamp: [] };

  test('tokens round-trip in one message on one line', async () => {
    const tokens = fc.array(fc.record({ name: bytes, values: fc.array(bytes, { maxLength: 8 }) }), { maxLength: 5 });
    await fc.assert(
      fc.property(tokens, (sent) => {
        const text = composeMessage(header, composeBody(sent));
        expect(text).not.toContain('\n');
        expect(read([text]).messages.map(getTokens)).toEqual([sent]);
      }),
      { numRuns: 1000 },
    );
  });

  test('values never parse as a header', () => {
    const body = composeBody([{ name: 'K', values: ['router', 'EVENT', 'DISCONNECT', 'oven'] }]);
    expect([...body].some((_, offset) => hasHeaderAt(`${body}|||`, offset))).toBe(false);
  });

  test('normalizeEscapes preserves a value and removes newlines', async () => {
    const wire = fc
      .array(fc.constantFrom('\\', '\n', 'n', 'x', 'u', '"', '0', '1', '7', '\\00', '\\x0'))
      .map((parts) => parts.join(''));
    await fc.assert(
      fc.property(wire, (text) => {
        const normalized = normalizeEscapes(`||${text}`);
        expect(normalized).not.toContain('\n');
        expect(unescapeBytes(normalized)).toBe(unescapeBytes(`||${text}`));
        expect(normalizeEscapes(normalized)).toBe(normalized);
      }),
      { numRuns: 1000 },
    );
  });

  test('long values are split into values within the limit', () => {
    const value = `${'|'.repeat(300)}${'a'.repeat(1500)}\0`;
    const [message] = read([
      composeMessage(header, composeBody([{ name: 'K', values: splitIntoValues(value) }])),
    ]).messages;
    expect(getTokens(message)[0].values.join('')).toBe(value);
  });
});

test('wildcards match as a regular expression would', async () => {
  const text = (...letters) => fc.array(fc.constantFrom(...letters), { maxLength: 6 }).map((all) => all.join(''));
  await fc.assert(
    fc.property(text('a', 'b', '*'), text('a', 'b', '*'), text('a', 'b'), (left, right, name) => {
      const pattern = `${left}*${right}`;
      expect(compileWildcard(pattern)(name)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(name));
    }),
    { numRuns: 2000 },
  );
});
