// Jest runs tests in a `vm` context, whose built-in classes are not those of Node's own modules.
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { packError, unpackError } from '#internal/codec/packed-error.js';
import { getErrorMessage } from '#internal/common/errors.js';
import { packData, unpackData } from '#internal/workers/protocol/packed-data.js';
import { startListener } from '../lwes-adapter/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

const DATAGRAM = lwes.encode('E', { id: 7, text: 'é', blob: Buffer.of(1, 2) });
const SCHEMA = lwes.parseSchema('E { int32 id; string text; byte blob[2]; }');
const ENTRIES = `[['id', 7], ['text', 'é'], ['blob', Uint8Array.of(1, 2)]]`;
const foreignBytes = runInNewContext('Uint8Array.of(0, ...bytes).subarray(1)', { bytes: DATAGRAM });

test('decode, view and validate accept a Uint8Array from another realm', () => {
  const expected = { name: 'E', attrs: { id: 7, text: 'é', blob: Buffer.of(1, 2) } };
  expect(lwes.decode(foreignBytes)).toEqual(expected);
  expect(lwes.view(foreignBytes).toObject()).toEqual(expected);
  expect(lwes.view(foreignBytes).bytes).toEqual(DATAGRAM);
  expect(SCHEMA.validate(foreignBytes)).toEqual([]);
});

test.each([`new Map(${ENTRIES})`, `Object.fromEntries(${ENTRIES})`])(
  'encode accepts %s from another realm',
  (source) => {
    expect(lwes.encode('E', runInNewContext(source))).toEqual(DATAGRAM);
    expect(SCHEMA.encode('E', runInNewContext(source))).toEqual(DATAGRAM);
  },
);

test.each([
  ['new Set([1])', 'ERR_ARGUMENT'],
  ['Object.assign(Promise.resolve(), { id: 1 })', 'ERR_ARGUMENT'],
  ['new Date()', 'ERR_ARGUMENT'],
  [`({ list: { type: 'byte_array', value: new DataView(new ArrayBuffer(2)) } })`, 'ERR_ENCODE'],
])('encode rejects %s from another realm', (source, code) => {
  expect(() => lwes.encode('E', runInNewContext(source))).toThrow(expect.objectContaining({ code }));
});

test('an emitter and a journal accept a Uint8Array from another realm', async () => {
  const { emitter, messages, waitForMessages } = await startListener();
  emitter.send(foreignBytes);
  await waitForMessages(1);
  expect(messages[0].value.bytes).toEqual(DATAGRAM);

  const path = join(createTemporaryDirectory(), 'events.gz');
  const journal = await lwes.createJournal(path);
  journal.write(foreignBytes);
  journal.write({ bytes: foreignBytes });
  await journal.close();
  expect(await Array.fromAsync(lwes.readJournal(path), ({ bytes }) => bytes)).toEqual([DATAGRAM, DATAGRAM]);
});

test('an error from another realm keeps its message and its built-in class', () => {
  const error = runInNewContext(`new (class Custom extends RangeError {})('out of range')`);
  expect(getErrorMessage(error)).toBe('out of range');
  expect(unpackError(packError(error))).toBeInstanceOf(RangeError);
});

test('worker data keeps a Buffer inside a Map or Set from another realm', () => {
  const buffers = { first: Buffer.of(1), second: Buffer.of(2) };
  const data = runInNewContext(`[new Map([['key', first]]), new Set([second])]`, buffers);
  const [map, set] = unpackData(packData(data));
  expect([map.get('key'), ...set].map(Buffer.isBuffer)).toEqual([true, true]);
});
