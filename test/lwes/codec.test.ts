import { inspect } from 'node:util';
import * as fc from 'fast-check';
import { ArgumentError, EncodeError, lwes, MalformedEventError } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { defaultEngine } from '#internal/engine/load.js';
import { createRecordView } from '#internal/lwes/view.js';
import { anyEvent, expectedValue } from './support.js';

const roundTrip = (attrs) => lwes.decode(lwes.encode('E', attrs)).attrs;

test('whatever is encoded decodes to the same', async () => {
  await fc.assert(
    fc.property(anyEvent, ({ name, attrs }) => {
      const bytes = lwes.encode(name, attrs);
      const entries = Array.from(attrs, ([key, typed]) => [key, expectedValue(typed)]);
      const event = lwes.decode(bytes);
      expect(event.name).toBe(name);
      expect(new Map(Object.entries(event.attrs))).toEqual(new Map(entries));
      const view = lwes.view(bytes);
      expect(entries.map(([key]) => [key, view.get(key)])).toEqual(entries);
    }),
    { numRuns: 400 },
  );
});

describe('decode', () => {
  test('treats __proto__ and other inherited names as ordinary keys, also with a cached layout', () => {
    const bytes = lwes.encode(
      'E',
      new Map([
        ['__proto__', ['x']],
        ['constructor', 1],
        ['toString', 'y'],
      ]),
    );
    for (let round = 0; round < 100; round++) {
      const { attrs } = lwes.decode(bytes);
      expect(Object.getPrototypeOf(attrs)).toBe(Object.prototype);
      expect(Object.entries(attrs)).toEqual([
        ['__proto__', ['x']],
        ['constructor', 1],
        ['toString', 'y'],
      ]);
    }
    expect(JSON.stringify(lwes.view(bytes))).toBe(
      '{"name":"E","attrs":{"__proto__":["x"],"constructor":1,"toString":"y"}}',
    );
    expect(lwes.view(lwes.encode('E')).has('__proto__')).toBe(false);
  });

  test('gives each event its own values', () => {
    const events = Array.from({ length: 100 }, (_, n) =>
      lwes.decode(lwes.encode('E', { n, half: n + 0.5, s: `${n}` })),
    );
    expect(events.map(({ attrs }) => attrs)).toEqual(events.map((_, n) => ({ n, half: n + 0.5, s: `${n}` })));
  });

  test('stays correct when names and keys never repeat', () => {
    for (let n = 0; n < 40_000; n++) {
      const { name, attrs } = lwes.decode(lwes.encode(`E${n}`, { same: n, [`k${n}`]: 1 }));
      if (`${name} ${Object.keys(attrs)}` !== `E${n} same,k${n}`) expect.fail(`event ${n} became ${name}`);
      if (roundTrip({ a: n, b: 2 }).a !== n) expect.fail(`a steady layout broke at ${n}`);
    }
  });

  test('shares no memory with its input', () => {
    const bytes = lwes.encode('E', { blob: Uint8Array.of(1, 2) });
    const { attrs } = lwes.decode(bytes);
    bytes.fill(0);
    expect(attrs.blob).toEqual(Buffer.of(1, 2));
  });

  test('reports the offset of malformed input', () => {
    const bytes = lwes.encode('E', { a: 1, b: 2 });
    expect(() => lwes.decode(bytes.subarray(0, -1))).toThrow(
      expect.objectContaining({ code: 'ERR_MALFORMED_EVENT', offset: 11 }),
    );
    expect(() => lwes.decode(Buffer.concat([bytes, bytes]))).toThrow(expect.objectContaining({ offset: bytes.length }));
    expect(() => lwes.decode(Buffer.alloc(70_000))).toThrow(MalformedEventError);
    expect(() => lwes.decode('text')).toThrow(ArgumentError);
  });
});

describe('a view', () => {
  const view = lwes.view(
    lwes.encode('E', { big: 2n ** 60n, small: 5n, nan: Number.NaN, blob: Buffer.of(255), é: 1, list: [1n, null] }),
  );

  test('supports has and get for absent and non-ASCII keys', () => {
    expect(['bi', 'bigg', 'Ã©', '', 'ReceiptTime'].map((key) => view.has(key))).toEqual(Array(5).fill(false));
    expect([view.get('é'), view.get('absent')]).toEqual([1, undefined]);
  });

  test('becomes JSON without loss', () => {
    expect(JSON.parse(JSON.stringify(view)).attrs).toEqual({
      big: '1152921504606846976',
      small: 5,
      nan: 'NaN',
      blob: [255],
      é: 1,
      list: [1, null],
    });
  });

  test('prints its attributes', () => expect(inspect(view)).toContain('small: 5n'));

  test('round-trips as a record', () => {
    const copy = createRecordView(defaultEngine, view.toRecord());
    expect([copy.bytes, copy.keys()]).toEqual([view.bytes, view.keys()]);
    expect(() => createRecordView(defaultEngine, view.toRecord().subarray(0, -1))).toThrow(MalformedEventError);
  });

  test('reads every key of a huge event', () => {
    const keys = Array.from({ length: 8000 }, (_, n) => `k${n.toString(36)}`);
    const huge = lwes.view(lwes.encode('E', new Map(keys.map((key, n) => [key, n % 3 === 0]))));
    expect(keys.map((key) => huge.get(key))).toEqual(keys.map((_, n) => n % 3 === 0));
  });
});

describe('encode', () => {
  test.each([
    ['text', 5],
    [true, 9],
    [-7, 4],
    [2 ** 31, 7],
    [0.5, 12],
    [-0, 12],
    [5n, 7],
    [2n ** 63n, 8],
    [Buffer.of(1), 138],
    [['a'], 133],
    [[1, 2.5], 140],
    [[1, 2 ** 40], 135],
    [[1, null], 144],
    [[], 133],
  ])('gives %o the type %i', (value, type) => expect(lwes.encode('E', { v: value })[6]).toBe(type));

  test('puts enc first and honours it', () => {
    expect(lwes.encode('E', { s: 'é', enc: 0 }).toString('hex')).toBe('0145000203656e630200000173050001e9');
  });

  test('omits undefined', () => expect(roundTrip({ a: undefined, b: 1 })).toEqual({ b: 1 }));

  test.each([
    { v: null },
    { v: new Date(0) },
    { v: [1, 'a'] },
    { v: { type: 'uint16', value: 65_536 } },
    { v: { type: 'int32', value: 1.5 } },
    { v: { type: 'int64', value: 2 ** 60 } },
    { v: 2n ** 64n },
    { v: { type: 'float', value: 1e39 } },
    { v: { type: 'ip_addr', value: '1.2.3' } },
    { v: { type: 'int8', value: 1 } },
    { v: { type: 'string_array', value: ['a', null] } },
    { v: [2n ** 60n + 1n, 1.5] },
    { v: { type: 'double', value: 10n ** 400n } },
    { v: '\ud800' },
    { enc: 0, v: '€' },
    { v: 'x'.repeat(65_499) },
    { v: 'é'.repeat(40_000) },
    { '': 1 },
    { ['k'.repeat(256)]: 1 },
  ])('rejects a value that it cannot encode exactly (%#)', (attrs) => {
    const attribute = Object.keys(attrs).at(-1);
    expect(() => lwes.encode('E', attrs)).toThrow(expect.objectContaining({ code: 'ERR_ENCODE', attribute }));
  });

  test('rejects an object whose contents are not its keys, rather than write an empty event', () => {
    const view = lwes.view(lwes.encode('E', { a: 1 }));
    for (const attrs of [view, new URLSearchParams('a=1'), Promise.resolve({ a: 1 }), Buffer.of(1), [1]]) {
      expect(() => lwes.encode('E', attrs)).toThrow(ArgumentError);
    }
    const instance = new (class Click {
      a = 1;
    })();
    expect([roundTrip(instance), roundTrip(Object.create(null))]).toEqual([{ a: 1 }, {}]);
  });

  test('fills a datagram to the last byte', () =>
    expect(lwes.encode('E', { v: 'x'.repeat(65_498) }).length).toBe(65_507));

  test.each(['', 'n'.repeat(128), 5])('rejects the name %o', (name) => {
    expect(() => lwes.encode(name)).toThrow(EncodeError);
  });

  test('lets a getter encode too', () => {
    const attrs = {
      a: 1,
      get inner() {
        return lwes.encode('Inner', { b: 2 });
      },
    };
    expect(roundTrip(attrs)).toEqual({ a: 1, inner: lwes.encode('Inner', { b: 2 }) });
  });
});
