import { deepStrictEqual } from 'node:assert';
import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { parseJson } from '#internal/cli/json-lines.js';
import { formatValueTypesField, restoreValueTypes } from '#internal/cli/messaging/value-types.js';
import { stringifyValue } from '#internal/core/message-json.js';
import { collectMessages, createTestRouter, describeBroker, TRANSPORTS } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import { parseJsonLines, startCli } from './command.js';

const formatLine = (value) => `{"value":${stringifyValue(value)}${formatValueTypesField(value)}}`;

function parseLine(line: string) {
  const { value, valueTypes }: any = parseJson(line);
  return restoreValueTypes(value, valueTypes);
}

const VALUES = [
  { id: 2n ** 53n + 1n, at: new Date(0), sig: Buffer.from('hi') },
  [undefined, Number.NaN, -0, Infinity, -Infinity, 1e17, 2 ** 53, 5n, -(7n ** 99n), new Date(8.64e15)],
  undefined,
  -0,
  { absent: undefined, present: null },
  [Uint8Array.of(1), Uint8Array.of(2).buffer, Uint8ClampedArray.of(255), BigUint64Array.of(1n, 2n ** 64n - 1n)],
  [Float32Array.of(0.1, -0, Number.NaN), Float64Array.of(1e17, -Infinity), Int16Array.of(-1), Buffer.alloc(0)],
  new Map<unknown, unknown>([[{ key: 1n }, new Set([new Date(5), undefined, new Map()])]]),
  [/a\/[/]\n/giu, /(?:)/, Object.assign(Object.create(null), { count: 1n })],
  Object.fromEntries([
    ['__proto__', { admin: 1n }],
    ['constructor', undefined],
    ['toJSON', 2n],
    ['length', -0],
  ]),
  { value: '5', valueTypes: 'bigint', nested: { valueTypes: { value: 'Date' } }, list: ['Map', {}] },
  ['\ud800', '\u2028', 'NaN', '9007199254740993', '1970-01-01T00:00:00.000Z'],
];
const EVENT = lwes.view(
  lwes.encode('Click', { id: 2n ** 60n, port: { type: 'uint16', value: 80 }, big: { type: 'double', value: 1e17 } }),
);

test('any value of the codec is restored from its line', async () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withNullPrototype: true,
    key: fc.oneof(fc.string(), fc.constantFrom('__proto__', 'value', 'valueTypes', 'toJSON', '0')),
  });
  await fc.assert(
    fc.property(anything, (value) => deepStrictEqual(parseLine(formatLine(value)), value)),
    { numRuns: 1500, seed: 1 },
  );
});

test('an invalid date stays invalid', () => {
  expect((parseLine(formatLine(new Date(Number.NaN))) as Date).getTime()).toBeNaN();
});

test.each(['2027-01-04 12:00:00Z', '2027-01-04T17:30:00+05:30'])('%s is a Date', (text) => {
  expect(restoreValueTypes(text, 'Date')).toEqual(new Date('2027-01-04T12:00:00Z'));
});

test('a plain JSON value has no valueTypes', () => {
  const value = { text: 'a', list: [1, 2.5, true, null], valueTypes: 'bigint' };
  expect(formatLine(value)).toBe(JSON.stringify({ value }));
});

test('a filter may edit or remove members', () => {
  expect(parseLine('{"value":{"id":8,"added":1},"valueTypes":{"id":"bigint","at":"Date"}}')).toEqual({
    id: 8n,
    added: 1,
  });
});

test.each([
  ['1.5', '"bigint"'],
  ['""', '"bigint"'],
  ['"yesterday"', '"Date"'],
  ['"2027-01-04T12:00:00"', '"Date"'],
  ['"2027-02-30T12:00:00Z"', '"Date"'],
  ['[256]', '"Buffer"'],
  ['[null]', '"Int8Array"'],
  ['5', '"Buffer"'],
  ['[[1]]', '"Map"'],
  ['1', '"undefined"'],
  ['"x"', '"number"'],
  ['{}', '["RegExp","/(/"]'],
  ['{}', '["EventView","AAAA"]'],
  ['1', '"Function"'],
  ['1', 'null'],
  ['1', '{"a":"Date"}'],
])('the value %s with valueTypes %s is rejected', (value, types) => {
  expect(() => parseLine(`{"value":${value},"valueTypes":${types}}`)).toThrow(
    expect.objectContaining({ code: 'ERR_ARGUMENT' }),
  );
});

test('an edited LWES event is rejected', () => {
  expect(() => parseLine(formatLine(EVENT).replace(':80', ':81'))).toThrow(
    expect.objectContaining({ code: 'ERR_ARGUMENT' }),
  );
});

test('valueTypes cannot reach a prototype or an array length', () => {
  expect(parseLine('{"value":[1],"valueTypes":{"length":"-0","__proto__":{"x":"undefined"},"9":"undefined"}}')).toEqual(
    [1],
  );
  expect(parseLine('{"value":{},"valueTypes":{"__proto__":{"x":"undefined"}}}')).toEqual({});
  expect('x' in []).toBe(false);
});

describeBroker('redis', 'pipes between commands', (broker) => {
  const createNode = (prefix: string) => createTestRouter({ transport: TRANSPORTS.redis(broker().url, { prefix }) });
  const startCommand = (prefix: string, ...args: string[]) =>
    startCli([...args, '-t', broker().url, '--prefix', prefix]);

  test('sub | pub keeps values, headers, type and timestamp', async () => {
    const source = createNode('source');
    const { messages, values } = await collectMessages(createNode('copy'), 'order');
    const sub = startCommand('source', 'sub', 'order', '--count', String(VALUES.length + 1));
    const pub = startCommand('copy', 'pub');
    sub.child.stdout.pipe(pub.child.stdin);
    await waitUntil(() => expect(sub.output.stderr).toContain('Subscribed'));
    const metadata = { headers: { trace: 'é"\n' }, type: 'Order', timestamp: 2 ** 53 + 2 };
    for (const value of [EVENT, ...VALUES]) source.publish('order', value, metadata);
    expect(await pub.exited).toMatchObject({ status: 0, stderr: '' });
    await waitUntil(() => expect(messages).toHaveLength(VALUES.length + 1));
    const [event, ...rest] = values();
    deepStrictEqual(rest, VALUES);
    expect(event.toRecord()).toEqual(EVENT.toRecord());
    for (const message of messages) expect(message).toMatchObject(metadata);
  });

  test('request --envelope | pub --envelope keeps types, and bare output warns', async () => {
    const node = createNode('calls');
    await node.handle('order', () => VALUES[0]).ready;
    const { values } = await collectMessages(node, 'copy');
    const pub = startCommand('calls', 'pub', 'copy', '--envelope');
    startCommand('calls', 'request', 'order', '--envelope').child.stdout.pipe(pub.child.stdin);
    const [bare, gathered] = await Promise.all([
      startCommand('calls', 'request', 'order').exited,
      startCommand('calls', 'request', 'order', '--gather', '--timeout', '2s').exited,
    ]);
    const json = { id: '9007199254740993', at: '1970-01-01T00:00:00.000Z', sig: [104, 105] };
    expect([bare.status, parseJsonLines(bare.stdout), bare.stderr]).toEqual([
      0,
      [json],
      expect.stringContaining('--envelope'),
    ]);
    expect(parseJsonLines(gathered.stdout)).toMatchObject([
      { value: json, valueTypes: { id: 'bigint', at: 'Date', sig: 'Buffer' } },
    ]);
    await waitUntil(() => deepStrictEqual(values(), [VALUES[0]]));
  });
});
