import { isIPv4 } from 'node:net';
import { isTypedArray, isUint8Array } from 'node:util/types';
import { describeValue } from '../common/validation.js';
import { ARRAY, getElementType, NULLABLE_ARRAY, Type } from '../engine/kernels/lwes-types.js';

/** The maximum UDP payload over IPv4. */
export const MAX_EVENT_BYTES = 65_507;

/** Describes the expected value. `encode` converts it to an `EncodeError` that names the attribute. */
export class InvalidValueError extends Error {}

const RANGES: Record<number, { min: number; max: number }> = {
  [Type.UINT16]: { min: 0, max: 2 ** 16 - 1 },
  [Type.INT16]: { min: -(2 ** 15), max: 2 ** 15 - 1 },
  [Type.UINT32]: { min: 0, max: 2 ** 32 - 1 },
  [Type.INT32]: { min: -(2 ** 31), max: 2 ** 31 - 1 },
  [Type.BYTE]: { min: 0, max: 255 },
};
const NON_FINITE: unknown[] = ['NaN', 'Infinity', '-Infinity'];
/** Below this length, a loop is faster than `Buffer.write`. */
const SHORT_TEXT_LENGTH = 48;

export const createValueError = (expected: string, value: unknown) =>
  new InvalidValueError(`must be ${expected}, not ${describeValue(value)}`);

function toInteger(value: unknown, type: number): number {
  const { min, max } = RANGES[type];
  const number = typeof value === 'bigint' ? Number(value) : value;
  if (typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max) return number;
  throw createValueError(`an integer from ${min} to ${max}`, value);
}

/** Also accepts a decimal string, which is how JSON output represents large integers. */
function toBigint(value: unknown, type: number): bigint {
  const convertible = Number.isSafeInteger(value) || (typeof value === 'string' && /^-?\d{1,20}$/.test(value));
  const integer = convertible ? BigInt(value as number | string) : value;
  const signed = type === Type.INT64;
  if (typeof integer === 'bigint' && integer === (signed ? BigInt.asIntN(64, integer) : BigInt.asUintN(64, integer))) {
    return integer;
  }
  throw createValueError(
    `${signed ? 'a signed' : 'an unsigned'} 64-bit integer (a bigint or decimal string beyond 2^53)`,
    value,
  );
}

function toFloat(value: unknown, type: number): number {
  return typeof value === 'number' && type === Type.DOUBLE ? value : toCheckedFloat(value, type);
}

function toCheckedFloat(value: unknown, type: number): number {
  const number = NON_FINITE.includes(value) || typeof value === 'bigint' ? Number(value) : value;
  if (typeof number !== 'number') throw createValueError('a number', value);
  // JSON serializes a large double with the shortest digits that round-trip, which may differ from its exact value.
  const isExact = (big: bigint) =>
    Number.isFinite(number) && (BigInt(number) === big || String(number) === String(big));
  if (typeof value === 'bigint' && !isExact(value))
    throw createValueError('a number that a double represents exactly', value);
  if (type === Type.FLOAT && Number.isFinite(number) && !Number.isFinite(Math.fround(number))) {
    throw createValueError('within the range of a 32-bit float', value);
  }
  return number;
}

/** Validates and writes the fields of one event. */
export class ValueWriter {
  readonly bytes = Buffer.allocUnsafeSlow(MAX_EVENT_BYTES);
  offset = 0;
  latin1 = false;
  private readonly view = new DataView(this.bytes.buffer);

  /** Advances `offset` by `size` bytes, and returns its previous value. */
  reserve(size: number): number {
    const { offset } = this;
    if (offset + size > MAX_EVENT_BYTES) throw new InvalidValueError(`makes the event exceed ${MAX_EVENT_BYTES} bytes`);
    this.offset = offset + size;
    return offset;
  }

  /** Writes an event name or an attribute key. */
  writeName(text: unknown, maxBytes: number): void {
    const offset = this.reserve(1);
    const length = this.writeText(text, false);
    if (length === 0 || length > maxBytes)
      throw new InvalidValueError(`must have a name of 1 to ${maxBytes} bytes, not ${length}`);
    this.bytes[offset] = length;
  }

  writeValue(value: unknown, type: number): void {
    this.bytes[this.reserve(1)] = type;
    if (type < ARRAY) this.writeScalar(value, type);
    else this.writeArray(value, type);
  }

  private writeText(text: unknown, latin1: boolean): number {
    if (typeof text !== 'string') throw createValueError('a string', text);
    const { bytes, offset } = this;
    if (text.length < SHORT_TEXT_LENGTH) {
      let bits = 0;
      this.reserve(text.length);
      for (let i = 0; i < text.length; i++) {
        const code = text.charCodeAt(i);
        bytes[offset + i] = code;
        bits |= code;
      }
      if (bits < 0x80) return text.length;
      this.offset = offset;
    }
    if (latin1 && /[\u0100-\uffff]/.test(text)) throw createValueError('ISO-8859-1 text, since enc is 0', text);
    if (!text.isWellFormed()) throw createValueError('a string without lone surrogates', text);
    const encoding = latin1 ? 'latin1' : 'utf8';
    const fitsWorstCase = offset + 3 * text.length <= MAX_EVENT_BYTES;
    if (fitsWorstCase) this.offset += bytes.write(text, offset, encoding);
    else bytes.write(text, this.reserve(Buffer.byteLength(text, encoding)), encoding);
    return this.offset - offset;
  }

  private writeScalar(value: unknown, type: number): void {
    const { view } = this;
    // Literal cases compile to a jump table.
    switch (type) {
      case 5 satisfies typeof Type.STRING:
        view.setUint16(this.reserve(2), this.writeText(value, this.latin1));
        break;
      case 13 satisfies typeof Type.LONG_STRING:
        view.setUint32(this.reserve(4), this.writeText(value, this.latin1));
        break;
      case 4 satisfies typeof Type.INT32:
      case 3 satisfies typeof Type.UINT32:
        view.setUint32(this.reserve(4), toInteger(value, type));
        break;
      case 2 satisfies typeof Type.INT16:
      case 1 satisfies typeof Type.UINT16:
        view.setUint16(this.reserve(2), toInteger(value, type));
        break;
      case 10 satisfies typeof Type.BYTE:
        view.setUint8(this.reserve(1), toInteger(value, type));
        break;
      case 7 satisfies typeof Type.INT64:
      case 8 satisfies typeof Type.UINT64:
        view.setBigUint64(this.reserve(8), toBigint(value, type));
        break;
      case 11 satisfies typeof Type.FLOAT:
        view.setFloat32(this.reserve(4), toFloat(value, type));
        break;
      case 12 satisfies typeof Type.DOUBLE:
        view.setFloat64(this.reserve(8), toFloat(value, type));
        break;
      case 9 satisfies typeof Type.BOOLEAN:
        if (typeof value !== 'boolean') throw createValueError('true or false', value);
        view.setUint8(this.reserve(1), Number(value));
        break;
      default:
        this.writeAddress(value);
    }
  }

  private writeAddress(value: unknown): void {
    if (typeof value !== 'string' || !isIPv4(value)) throw createValueError('a dotted IPv4 address', value);
    // The octets are stored in reverse order. `split` would cost as much as encoding three other attributes.
    let offset = this.reserve(4) + 3;
    let octet = 0;
    for (let i = 0; i < value.length; i++) {
      const digit = value.charCodeAt(i) - 0x30;
      if (digit < 0) offset--;
      octet = digit < 0 ? 0 : octet * 10 + digit;
      this.bytes[offset] = octet;
    }
  }

  private writeArray(value: unknown, type: number): void {
    if (!Array.isArray(value) && !isTypedArray(value)) throw createValueError('an array', value);
    const elements = value as ArrayLike<unknown>;
    const count = elements.length;
    if (count > 0xffff) throw new InvalidValueError(`has ${count} elements, more than the limit of 65535`);
    const { bytes, view } = this;
    view.setUint16(this.reserve(2), count);
    if (type === ARRAY + Type.BYTE && isUint8Array(value)) {
      bytes.set(value, this.reserve(count));
    } else if (type === ARRAY + Type.DOUBLE) {
      const offset = this.reserve(8 * count);
      for (let i = 0; i < count; i++) view.setFloat64(offset + 8 * i, toFloat(elements[i], Type.DOUBLE));
    } else if (type === ARRAY + Type.INT32) {
      const offset = this.reserve(4 * count);
      for (let i = 0; i < count; i++) view.setInt32(offset + 4 * i, toInteger(elements[i], Type.INT32));
    } else if (type < NULLABLE_ARRAY + 1) {
      for (let i = 0; i < count; i++) this.writeScalar(elements[i], getElementType(type));
    } else {
      view.setUint16(this.reserve(2), count);
      const bitmap = this.reserve((count + 7) >> 3);
      bytes.fill(0, bitmap, this.offset);
      for (let i = 0; i < count; i++) {
        if (elements[i] === null) continue;
        bytes[bitmap + (i >> 3)] |= 1 << (i & 7);
        this.writeScalar(elements[i], getElementType(type));
      }
    }
  }
}
