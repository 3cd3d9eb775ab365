import { toJsonNumber } from '../common/numbers.js';
import {
  ARRAY,
  FIXED_SIZES,
  getElementType,
  NULLABLE_ARRAY,
  RECEIPT_KEYS,
  Type,
} from '../engine/kernels/lwes-types.js';
import { ADDRESS_OFFSET, ADDRESS_TYPE_OFFSET, PORT_OFFSET, TIME_OFFSET } from '../engine/kernels/record.js';
import { readStringValue } from '../engine/pure/lwes/text.js';
import {
  getElementOffsets,
  NULL_ELEMENT,
  readAddress,
  readBigint,
  readDouble,
  readFloat,
  readInt32,
  readUint16,
} from '../engine/pure/lwes/values.js';

/** A 64-bit integer is a bigint, and an IP address is a dotted string. */
export type LwesScalar = string | number | bigint | boolean;
/** A `byte_array` is a Buffer. */
export type LwesValue = LwesScalar | (LwesScalar | null)[] | Buffer;

export interface LwesEvent {
  name: string;
  attrs: Record<string, LwesValue>;
}

// One loop per element type, so that V8 specializes each array and boxes no number.
function readDoubles(bytes: Uint8Array, offset: number, count: number): number[] {
  const numbers = new DataView(bytes.buffer, bytes.byteOffset + offset, 8 * count);
  const list = new Array<number>(count);
  for (let i = 0; i < count; i++) list[i] = numbers.getFloat64(8 * i);
  return list;
}

function readInt32s(bytes: Uint8Array, offset: number, count: number): number[] {
  const list = new Array<number>(count);
  for (let i = 0; i < count; i++) list[i] = readInt32(bytes, offset + 4 * i);
  return list;
}

function readScalars(bytes: Uint8Array, offset: number, count: number, type: number): LwesScalar[] {
  const size = FIXED_SIZES[type];
  const list = new Array<LwesScalar>(count);
  for (let i = 0; i < count; i++) list[i] = readValue(bytes, offset + size * i, type, false) as LwesScalar;
  return list;
}

function readArray(bytes: Uint8Array, offset: number, type: number, latin1: boolean): LwesValue {
  const count = readUint16(bytes, offset);
  if (type === ARRAY + Type.BYTE) return Buffer.from(bytes.subarray(offset + 2, offset + 2 + count));
  if (type === ARRAY + Type.DOUBLE) return readDoubles(bytes, offset + 2, count);
  if (type === ARRAY + Type.INT32) return readInt32s(bytes, offset + 2, count);
  if (type < NULLABLE_ARRAY && type !== ARRAY + Type.STRING)
    return readScalars(bytes, offset + 2, count, getElementType(type));
  return getElementOffsets(bytes, offset, type).map((element) =>
    element === NULL_ELEMENT ? null : (readValue(bytes, element, getElementType(type), latin1) as LwesScalar),
  );
}

/** Reads a value of a validated event. The result shares no memory with `bytes`. */
export function readValue(bytes: Uint8Array, offset: number, type: number, latin1: boolean): LwesValue {
  // Literal cases compile to a jump table, where `Type.X` would be a chain of comparisons.
  switch (type) {
    case 1 satisfies typeof Type.UINT16:
      return readUint16(bytes, offset);
    case 2 satisfies typeof Type.INT16:
      return (readUint16(bytes, offset) << 16) >> 16;
    case 3 satisfies typeof Type.UINT32:
      return readInt32(bytes, offset) >>> 0;
    case 4 satisfies typeof Type.INT32:
      return readInt32(bytes, offset);
    case 5 satisfies typeof Type.STRING:
    case 13 satisfies typeof Type.LONG_STRING:
      return readStringValue(bytes, offset, type, latin1);
    case 6 satisfies typeof Type.IP_ADDR:
      return readAddress(bytes, offset, type);
    case 7 satisfies typeof Type.INT64:
    case 8 satisfies typeof Type.UINT64:
      return readBigint(bytes, offset, type);
    case 9 satisfies typeof Type.BOOLEAN:
      return bytes[offset] !== 0;
    case 10 satisfies typeof Type.BYTE:
      return bytes[offset];
    case 11 satisfies typeof Type.FLOAT:
      return readFloat(bytes, offset);
    case 12 satisfies typeof Type.DOUBLE:
      return readDouble(bytes, offset);
    default:
      return readArray(bytes, offset, type, latin1);
  }
}

const [TIME_KEY, ADDRESS_KEY, PORT_KEY] = RECEIPT_KEYS;

/** Reads a receipt attribute from the header at `record`. Returns undefined for any other `key`. */
export function readReceiptValue(bytes: Uint8Array, record: number, key: string): LwesValue | undefined {
  if (key === TIME_KEY) return readBigint(bytes, record + TIME_OFFSET, Type.INT64);
  if (key === ADDRESS_KEY) return readAddress(bytes, record + ADDRESS_OFFSET, bytes[record + ADDRESS_TYPE_OFFSET]);
  return key === PORT_KEY ? readUint16(bytes, record + PORT_OFFSET) : undefined;
}

/** Converts `value` to one that `JSON.stringify` serializes without loss. */
export function toJsonValue(value: LwesValue | null): unknown {
  if (typeof value === 'bigint' || typeof value === 'number') return toJsonNumber(value);
  return typeof value === 'object' && value !== null ? Array.from(value, toJsonValue) : value;
}
