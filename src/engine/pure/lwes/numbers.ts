// Formats scalars as Java does. Filters match against the same text.
import { Type } from '../../kernels/lwes-types.js';
import { readStringValue } from './text.js';
import { readAddress, readBigint, readDouble, readFloat, readInt32, readInteger } from './values.js';

/** Returns the double nearest to the shortest decimal that round-trips to the positive `float`. */
function findShortestDecimal(float: number): number {
  for (let decimals = 0; ; decimals++) {
    const [mantissa, exponent] = float.toExponential(decimals).split('e');
    const digits = Number(mantissa.replace('.', ''));
    const scaleDigits = (integer: number) => Number(`${integer}e${Number(exponent) - decimals}`);
    // `toExponential` rounds ties up, whereas the shortest form rounds them to even. `digits + 1` is tried because the
    // rounding interval above a power of two is wider than the one below.
    const isOddTie = digits % 2 === 1 && scaleDigits(digits - 0.5) === float;
    const found = [isOddTie ? digits - 1 : digits, digits, digits + 1]
      .map(scaleDigits)
      .find((x) => Math.fround(x) === float);
    if (found !== undefined) return found;
  }
}

/** A float preserves 6 significant digits, so a 6-digit form that round-trips equals the shortest form. */
function convertFloatToDouble(float: number): number {
  const rounded = Number(float.toPrecision(6));
  return float > 1e-37 && Math.fround(rounded) === float ? rounded : findShortestDecimal(float);
}

export function formatFloat(value: number, type: number): string {
  if (!Number.isFinite(value)) return String(value);
  if (value < 0 || Object.is(value, -0)) return `-${formatFloat(-value, type)}`;
  if (value === 0) return '0.0';
  const number = type === Type.FLOAT ? convertFloatToDouble(value) : value;
  if (number >= 1e-3 && number < 1e7) return Number.isInteger(number) ? `${number}.0` : String(number);
  const [mantissa, exponent] = number.toExponential().split('e');
  return `${mantissa.length === 1 ? `${mantissa}.0` : mantissa}E${Number(exponent)}`;
}

/** Reads a 64-bit integer as a number. Returns NaN if it is not a safe integer. */
export function readSafeInteger(bytes: Uint8Array, offset: number, type: number): number {
  const high = type === Type.INT64 ? readInt32(bytes, offset) : readInt32(bytes, offset) >>> 0;
  const value = high * 2 ** 32 + (readInt32(bytes, offset + 4) >>> 0);
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : Number.NaN;
}

export function formatScalar(bytes: Uint8Array, offset: number, type: number, isLatin1: boolean): string {
  switch (type) {
    case Type.STRING:
    case Type.LONG_STRING:
      return readStringValue(bytes, offset, type, isLatin1);
    case Type.IP_ADDR:
    case Type.IPV6:
      return readAddress(bytes, offset, type);
    case Type.INT64:
    case Type.UINT64:
      return String(readBigint(bytes, offset, type));
    case Type.BOOLEAN:
      return bytes[offset] ? 'true' : 'false';
    case Type.BYTE:
      return String((bytes[offset] << 24) >> 24);
    case Type.FLOAT:
      return formatFloat(readFloat(bytes, offset), type);
    case Type.DOUBLE:
      return formatFloat(readDouble(bytes, offset), type);
    default:
      return String(readInteger(bytes, offset, type));
  }
}
