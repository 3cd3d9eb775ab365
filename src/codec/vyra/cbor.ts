import { CborReader } from '../cbor-reader.js';
import { narrowInteger } from './bigints.js';
import { BIGNUM_TAG, encodeCborEnvelope, NEGATIVE_BIGNUM_TAG } from './cbor-writer.js';
import type { Serializer } from './envelope.js';

const DECIMAL_TAG = 4;

/** Safe integers become numbers. An unknown tag is ignored and its content is kept, as in Jackson. */
const reader = new CborReader({
  undefinedValue: null,
  narrowsIntegers: true,
  decodeTag(tag, content) {
    if (tag === DECIMAL_TAG && Array.isArray(content)) return Number(`${content[1]}e${content[0]}`);
    if ((tag !== BIGNUM_TAG && tag !== NEGATIVE_BIGNUM_TAG) || !(content instanceof Buffer)) return content;
    const magnitude = BigInt(`0x0${content.toString('hex')}`);
    return narrowInteger(tag === BIGNUM_TAG ? magnitude : -1n - magnitude);
  },
});

export const cborSerializer: Serializer = {
  encode: encodeCborEnvelope,
  decode: (bytes) => reader.read(bytes, 0, bytes.length),
};
