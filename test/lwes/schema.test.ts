import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { createRouter, EncodeError, lwes, SchemaError } from 'hotrail';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { mutateText } from '../support/mutated.js';

const SHOP = `# The café's events
Shop::Order # a comment before the brace
{
  required uint16 qty;
  string sku(4) = "thé";

  nullable required byte marks[3];
  nullable float weight;
  ip_addr hops[];
  uint64 big = 18446744073709551615;
  byte low = -128;
  double ratio = -1.5e3;
  boolean gift = false;
  int32 zero = 0;
  string string;
}
Empty {}
MetaEventInfo { ip_addr origin = 10.1.2.3; required int64 ReceiptTime; }
`;
const schema = lwes.parseSchema(SHOP);
const order = { qty: 2, marks: [1, null] };
const DEFAULTS = { origin: '10.1.2.3', sku: 'thé', big: 2n ** 64n - 1n, low: 128, ratio: -1500, gift: false, zero: 0 };

describe('parsing', () => {
  test('gives each event its own declarations', () => {
    expect([...schema.events].map(([name, { size }]) => `${name} ${size}`)).toEqual([
      'Shop::Order 11',
      'Empty 0',
      'MetaEventInfo 2',
    ]);
    expect(schema.events.get('Shop::Order').get('marks')).toMatchObject({
      type: 'nullable_byte_array',
      required: true,
      maxElements: 3,
      position: { line: 7, column: 26 },
    });
    expect(lwes.parseSchema(' # nothing\n').events.size).toBe(0);
    expect(lwes.parseSchema('1a.b-é { int32 größe; }').typeOf('1a.b-é', 'größe')).toBe('int32');
  });

  test.each([
    ['a BOM', `\ufeff${SHOP}`],
    ['CRLF', SHOP.replaceAll('\n', '\r\n')],
    ['CR', SHOP.replaceAll('\n', '\r')],
    ['no-break spaces', SHOP.replaceAll(' ', '\u00a0')],
  ])('reads a file with %s like a clean one', (_, text) => {
    expect(lwes.parseSchema(text).events).toEqual(schema.events);
  });

  test.each([
    ['A {\n  int32 a\n}', 3, 1, "expected ; after the attribute 'a'"],
    ['A { int a; }', 1, 5, 'expected a type (uint16'],
    ['\ufeffA {};', 1, 5, "expected an event name, not ';'"],
    ['A {\r\n int32 a;', 2, 10, 'the end of the file'],
    ['A {} A {}', 1, 6, "'A' is declared twice"],
    ['A { byte a; byte a; }', 1, 18, "'a' is declared twice"],
    ['A { string a(3x); }', 1, 14, 'expected a size'],
    ['A { int16 a = 32768; }', 1, 15, 'from -32768 to 32767'],
    ['A { int32 a = "1"; }', 1, 15, 'expected an integer'],
    ['A { ip_addr a = 1.2.3; }', 1, 17, 'IPv4'],
    ['A { string a(1) = "ab"; }', 1, 19, 'more than 1 bytes'],
    ['A { string a = "b;\n}', 1, 16, 'unterminated'],
  ])('rejects %j at its line and column', (text, line, column, reason) => {
    const expectedError = expect.objectContaining({ line, column, message: expect.stringContaining(reason) });
    expect(() => lwes.parseSchema(text)).toThrow(SchemaError);
    expect(() => lwes.parseSchema(text)).toThrow(expectedError);
  });

  test('a file in another encoding is rejected unless the invalid bytes are in a comment', async () => {
    const directory = createTemporaryDirectory();
    const file = join(directory, 'shop.esf');
    const load = (text: string, encoding) => {
      writeFileSync(file, text, encoding);
      return lwes.loadSchema(file);
    };
    expect((await load('# café\nA {}', 'latin1')).events.size).toBe(1);
    await expect(load(SHOP, 'latin1')).rejects.toMatchObject({ code: 'ERR_SCHEMA', file, line: 5, column: 19 });
    await expect(load(`\ufeff${SHOP}`, 'utf16le')).rejects.toMatchObject({ code: 'ERR_SCHEMA', line: 1, column: 1 });
    await expect(lwes.loadSchema(join(directory, 'absent'))).rejects.toThrow('cannot be read');
  });
});

describe('encoding', () => {
  test('gives values their types and fills in defaults, inherited ones too', () => {
    const bytes = schema.encode('Shop::Order', { ...order, weight: null, hops: ['1.2.3.4'], zero: 7 });
    expect(lwes.decode(bytes).attrs).toEqual({ ...DEFAULTS, ...order, hops: ['1.2.3.4'], zero: 7 });
    expect(bytes.includes(Buffer.from('\x03qty\x01\x00\x02'))).toBe(true);
    expect(schema.validate(bytes)).toEqual([]);
  });

  test.each([
    [{ marks: [] }, "'qty' is required (event 'Shop::Order', line 4, column 19)"],
    [{ ...order, qty: -1 }, "from 0 to 65535, not -1 (event 'Shop::Order', line 4, column 19)"],
    [{ ...order, qty: { type: 'int32', value: 1 } }, 'must be of type uint16, not int32'],
    [{ ...order, sku: 'ééé' }, 'more than 4 bytes'],
    [{ ...order, marks: [1, 2, 3, 4] }, 'has 4 elements, more than the limit of 3'],
    [{ ...order, colour: 'red' }, "'colour' is not in the schema"],
  ])('rejects %j', (attrs, message) => {
    expect(() => schema.encode('Shop::Order', attrs)).toThrow(EncodeError);
    expect(() => schema.encode('Shop::Order', attrs)).toThrow(message);
  });

  test('an emitter with a schema sends what a listener finds valid', async () => {
    const router = createRouter();
    onTestFinished(() => router.close());
    const { port } = await lwes.listen(router, { port: 0 });
    const arrival = new Promise<any>((resolve) => router.subscribe('lwes.*', ({ value }) => resolve(value)));
    const emitter = await lwes.createEmitter({ port, schema });
    expect(() => emitter.emit('Other')).toThrow(EncodeError);
    emitter.emit('Shop::Order', { ...order, enc: 1 });
    await emitter.close();
    expect((await arrival).get('sku')).toBe('thé');
    expect(schema.validate(await arrival)).toEqual([]);
  });
});

test('validate lists every violation', () => {
  const violations = schema.validate(lwes.encode('Shop::Order', { qty: 2, sku: 'longer', extra: true }));
  expect(violations.map(({ attribute, position }) => [attribute, position?.line])).toEqual([
    ['qty', 4],
    ['sku', 5],
    ['extra', undefined],
    ['marks', 7],
  ]);
  expect(schema.validate(lwes.encode('Other'))).toEqual([{ message: "The event 'Other' is not in the schema" }]);
  expect(() => schema.validate(Buffer.of(9))).toThrow(expect.objectContaining({ code: 'ERR_MALFORMED_EVENT' }));
});

test('a mutated file is rejected at a valid position, or produces a schema that accepts what it encodes', async () => {
  const fragments = [...'{}()[];="#-.\n\r\0', 'nullable ', 'required ', '1e999', '99999999999999999999', '__proto__'];
  await fc.assert(
    fc.property(mutateText([SHOP], fragments), (text) => {
      try {
        const mutant = lwes.parseSchema(text);
        expect(mutant.validate(mutant.encode('Shop::Order', order))).toEqual([]);
      } catch (error) {
        if (error instanceof EncodeError) return;
        if (!(error instanceof SchemaError)) throw error;
        expect(error.column).toBeLessThanOrEqual(text.split(/\r\n?|\n/)[error.line - 1].length + 1);
      }
    }),
    { numRuns: 2000 },
  );
});
