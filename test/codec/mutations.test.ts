import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { WireError } from '#internal/codec/errors.js';
import { decodeValue, encodeValue } from '#internal/codec/value-codec.js';
import { readEnvelope } from '#internal/codec/vyra/serializers.js';
import { assertReturnsOrThrowsOwnError, JSON5_FRAGMENTS, mutateText } from '../support/mutated.js';
import { readVectors } from '../support/vectors.js';

const CBOR_FRAGMENTS = [
  ...'\x00\x1b\x5f\x7f\x81\x9a\x9f\xa1\xbf\xc1\xc2\xc4\xf9\xff',
  '\xd9\xc8\x52\x82',
  '\xd8\x1b',
  '\xd8\x1c',
  '\xd8\x1d',
];

/** Each corrupt input is followed by a valid one, whose result must not change. */
async function assertHandlesMutations(samples: Buffer[], fragments: string[], read: (bytes: Buffer) => unknown) {
  const expected = read(samples[0]);
  const texts = samples.map((bytes) => bytes.toString('latin1'));
  const readBoth = (text: string) => {
    try {
      read(Buffer.from(text, 'latin1'));
    } finally {
      expect(read(samples[0])).toEqual(expected);
    }
  };
  await assertReturnsOrThrowsOwnError(mutateText(texts, fragments), readBoth, WireError);
}

test('a corrupt value is decoded or rejected', async () => {
  const values = [
    { text: 'é', list: [1, -2.5, null, 2n ** 70n], bytes: Buffer.of(1, 2) },
    [new Map([[1, new Set([-0])]]), /a+/g, new Date(1), '\ud800', Float32Array.of(1), 2n ** 1100n],
    { view: lwes.view(lwes.encode('Ad::Click', { url: 'x' })) },
  ];
  await assertHandlesMutations(
    values.map((value) => encodeValue(value)),
    CBOR_FRAGMENTS,
    (bytes) => decodeValue(bytes),
  );
});

test.each([
  ['text', 'utf8', [...JSON5_FRAGMENTS, '9007199254740993']],
  ['hex', 'hex', CBOR_FRAGMENTS],
] as const)('a corrupt Vyra envelope (%s) is decoded or rejected', async (field, encoding, fragments) => {
  const samples = readVectors('vyra').envelopes.flatMap((vector) =>
    vector[field] ? [Buffer.from(vector[field], encoding)] : [],
  );
  await assertHandlesMutations(samples, [...fragments], (bytes) => readEnvelope(bytes).envelope);
});
