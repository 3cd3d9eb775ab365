import { borrowEncoding, decodeValue } from '../../codec/value-codec.js';
import { copyUnpooled } from '../../common/bytes.js';

/**
 * An immutable copy of a value: a number, or the encoding of anything else. A short encoding is a Latin-1 string, which
 * needs much less memory than a Buffer and pins no Buffer pool.
 */
export type Snapshot = number | string | Buffer;

const MAX_STRING_BYTES = 8192;
/** Reused for decoding strings, which is faster than allocating a Buffer for each. */
const scratch = Buffer.allocUnsafeSlow(MAX_STRING_BYTES);

/** Copies the bytes of an encoded value. */
export function copyToSnapshot(bytes: Buffer, start: number, end: number): string | Buffer {
  return end - start > MAX_STRING_BYTES
    ? copyUnpooled(bytes.subarray(start, end))
    : bytes.toString('latin1', start, end);
}

/** Throws a SerializationError if `value` would not decode to an equal value. */
export function takeSnapshot(value: unknown): Snapshot {
  if (typeof value === 'number') return value;
  const { bytes, length } = borrowEncoding(value);
  return copyToSnapshot(bytes, 0, length);
}

export function decodeSnapshot(snapshot: Snapshot): unknown {
  if (typeof snapshot === 'number') return snapshot;
  if (typeof snapshot !== 'string') return decodeValue(snapshot);
  if (snapshot.length > scratch.length) return decodeValue(Buffer.from(snapshot, 'latin1'));
  return decodeValue(scratch, 0, scratch.write(snapshot, 'latin1'));
}

/** Converts the snapshot of an object, such as meta, to a string that can be compared. */
export const snapshotToString = (snapshot: Snapshot): string =>
  typeof snapshot === 'object' ? snapshot.toString('latin1') : String(snapshot);

export const getSnapshotSize = (snapshot: Snapshot): number => (typeof snapshot === 'number' ? 8 : snapshot.length);
