import { lwes, MalformedEventError } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';
import { createRecordView } from '#internal/lwes/view.js';
import { readVectors } from '../support/vectors.js';
import { expectedEntries } from './support.js';

const { cases, malformed, divergent, receipt } = readVectors('lwes');
const fromHex = (hex) => Buffer.from(hex, 'hex');

function expectEvent(hex, event) {
  const entries = expectedEntries(event);
  const object = { name: event.name, attrs: Object.fromEntries(entries) };
  expect(lwes.decode(fromHex(hex))).toStrictEqual(object);
  const view = lwes.view(new Uint8Array(fromHex(hex)));
  expect(entries.map(([key]) => [key, view.get(key)])).toStrictEqual(entries);
  expect(view.name).toBe(event.name);
  expect(view.keys()).toEqual(entries.map(([key]) => key));
  expect(view.toObject()).toStrictEqual(object);
}

function expectRejection(hex) {
  expect(() => lwes.decode(fromHex(hex))).toThrow(MalformedEventError);
  expect(() => lwes.view(fromHex(hex))).toThrow(MalformedEventError);
}

describe('events from the Java, C and Erlang libraries', () => {
  test.each(cases)('$id decodes', ({ hex, expect: event }) => expectEvent(hex, event));

  // Java cannot read longer names, so `encode` rejects them.
  test.each(cases.filter((entry) => entry.expect.name.length <= 127))(
    '$id encodes to the same bytes',
    ({ hex, expect: { name, attrs } }) => {
      const typed = new Map(attrs.map(({ key, type, value }) => [key, { type, value }]));
      expect(lwes.encode(name, typed).toString('hex')).toBe(hex);
    },
  );

  test('cover all 37 types', () => {
    expect(new Set(cases.flatMap((entry) => entry.expect.attrs.map(({ type }) => type))).size).toBe(37);
  });
});

test.each(malformed)('$id is rejected', ({ hex }) => expectRejection(hex));

test.each(divergent)('where the libraries differ: $id', ({ hex, recommended }) =>
  recommended === 'reject' ? expectRejection(hex) : expectEvent(hex, recommended),
);

test.each(receipt)('receipt attributes as the C listener adds them: $id', (vector) => {
  const address = vector.senderIp.split('.').map(Number);
  const record = packBatch([fromHex(vector.hex)], {
    time: vector.receiptTime * 1000,
    address,
    port: vector.senderPort,
  });
  expect(createRecordView(defaultEngine, record).toObject()).toStrictEqual(lwes.decode(fromHex(vector.expectHex)));
});
