// The optional `thrown` field of a failure. It is encoded separately, so that a failure is readable without it.
import { isUint8Array } from 'node:util/types';
import { type PackedError, packError, unpackError } from '../../codec/packed-error.js';
import { decodeValue, encodeValue } from '../../codec/value-codec.js';

const MAX_VALUE_BYTES = 32 << 10;
/** Also covers property names, and the descriptions of values beyond `MAX_VALUE_BYTES`. */
const MAX_ENCODED_BYTES = 64 << 10;

/** Returns undefined if `thrown` is undefined, cannot be encoded, or exceeds `MAX_ENCODED_BYTES`. */
export function encodeThrownValue(thrown: unknown): Buffer | undefined {
  if (thrown === undefined) return undefined;
  try {
    const bytes = encodeValue(packError(thrown, MAX_VALUE_BYTES));
    return bytes.length <= MAX_ENCODED_BYTES ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** `field` is bytes in a frame, and base64 in a Vyra envelope. Returns undefined if it is absent or malformed. */
export function decodeThrownValue(field: unknown): unknown {
  const bytes = typeof field === 'string' ? Buffer.from(field, 'base64') : field;
  if (!isUint8Array(bytes) || bytes.length > MAX_ENCODED_BYTES) return undefined;
  try {
    return unpackError(decodeValue(Buffer.from(bytes)) as PackedError);
  } catch {
    return undefined;
  }
}
