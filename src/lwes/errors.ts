import { isUint8Array } from 'node:util/types';
import { HotrailError } from '../common/errors.js';
import { createArgumentError } from '../common/validation.js';
import { DecodeFailure, type LwesKernel, TableField } from '../engine/kernels/lwes.js';
import { MAX_DATAGRAM_BYTES } from '../engine/kernels/record.js';

/** The bytes are not a valid LWES event. `offset` is the start of the invalid part. */
export class MalformedEventError extends HotrailError {
  readonly offset: number;

  constructor(reason: string, offset: number) {
    super('ERR_MALFORMED_EVENT', `Not an LWES event: ${reason} (at byte ${offset})`);
    this.offset = offset;
  }
}

/** A name, key or value cannot be encoded without changing it. */
export class EncodeError extends HotrailError {
  /** The key of the invalid attribute, if the error concerns one. */
  readonly attribute?: string;

  constructor(message: string, attribute?: string) {
    super('ERR_ENCODE', message);
    this.attribute = attribute;
  }
}

const REASONS: Record<number, string> = {
  [DecodeFailure.TRUNCATED]: 'its name or an attribute is truncated',
  [DecodeFailure.UNKNOWN_TYPE]: 'an attribute has an unknown type',
  [DecodeFailure.DUPLICATE_KEY]: 'a key appears twice',
  [DecodeFailure.TRAILING_BYTES]: 'bytes follow the last attribute',
  [DecodeFailure.COUNT_MISMATCH]: 'the two counts of a nullable array differ',
};

/** `failure` must be the result of the latest call to `kernel`. */
export const createDecodeError = (kernel: LwesKernel, failure: number): MalformedEventError =>
  new MalformedEventError(REASONS[failure], kernel.table[TableField.ERROR_OFFSET]);

export function checkDatagram(bytes: unknown): asserts bytes is Uint8Array {
  if (!isUint8Array(bytes)) throw createArgumentError('An event', 'a Buffer or Uint8Array', bytes);
  if (bytes.length > MAX_DATAGRAM_BYTES)
    throw new MalformedEventError(`its ${bytes.length} bytes exceed the datagram limit`, MAX_DATAGRAM_BYTES);
}
