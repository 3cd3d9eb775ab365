import { asDataView } from '../../../common/bytes.js';
import {
  PackedText,
  writeAscii,
  writeBase64,
  writeInteger,
  writePackedText,
  writeShortDouble,
  writeVerbatim,
} from '../../../common/json-output.js';
import { BIGINT_SUFFIX } from '../../../common/numbers.js';
import { ARRAY, getElementType, Type } from '../../kernels/lwes-types.js';
import type { EventIndex } from './event-index.js';
import { formatFloat, formatScalar, readSafeInteger } from './numbers.js';
import type { LwesSymbol } from './symbols.js';
import { quoteJson, readStringValue } from './text.js';
import {
  getElementOffsets,
  getTextStart,
  NULL_ELEMENT,
  readDouble,
  readFloat,
  readInteger,
  readUint16,
} from './values.js';

const { INT32, STRING, LONG_STRING, INT64, UINT64, IP_ADDR, IPV6, BOOLEAN, BYTE, FLOAT, DOUBLE } = Type;
const COMMA = 0x2c;
const NAME = new PackedText('{"name":');
const ATTRS = new PackedText(',"attrs":{');
const ADDRESS = new PackedText('{"inetAddressAsBytes":');
const TRUE = new PackedText('true');
const FALSE = new PackedText('false');
const NULL = new PackedText('null');

const octets = new Uint8Array(4);

function getQuotedSymbol(symbol: LwesSymbol): PackedText {
  symbol.json ??= new PackedText(quoteJson(symbol.text));
  return symbol.json;
}

/** Writes `bracket`, replacing the trailing comma if there is one. */
function closeList(out: DataView, offset: number, bracket: number): number {
  const end = out.getUint8(offset - 1) === COMMA ? offset - 1 : offset;
  out.setUint8(end, bracket);
  return end + 1;
}

/** Serializes events as JSON into a preallocated buffer. Each method returns the offset after its output. */
export class JsonWriter {
  private out = asDataView(octets);
  private bytes: Uint8Array = octets;
  private source = asDataView(octets);
  private isLatin1 = false;
  private readonly isJavaFormat: boolean;
  private readonly isBigintFormat: boolean;

  /** With `widensFloats`, a float has the digits of the equal double. */
  constructor(
    format: 'java' | 'plain' | 'bigint',
    private readonly widensFloats = false,
  ) {
    this.isJavaFormat = format === 'java';
    this.isBigintFormat = format === 'bigint';
  }

  /** Serializes the event in `index`. If `keys` is defined, writes only those attributes. */
  writeEvent(
    out: DataView,
    startOffset: number,
    bytes: Uint8Array,
    index: EventIndex,
    keys: Set<string> | undefined,
  ): number {
    if (bytes !== this.bytes) this.source = asDataView(bytes);
    this.out = out;
    this.bytes = bytes;
    this.isLatin1 = index.isLatin1;
    let offset = writePackedText(out, startOffset, NAME);
    offset = writePackedText(out, offset, getQuotedSymbol(index.name));
    offset = writePackedText(out, offset, ATTRS);
    for (let position = 0; position < index.count; position++) {
      const key = index.keys[position];
      if (keys !== undefined && !keys.has(key.text)) continue;
      offset = writePackedText(out, offset, getQuotedSymbol(key));
      out.setUint8(offset, 0x3a);
      const type = index.types[position];
      offset =
        type < ARRAY
          ? this.writeScalar(offset + 1, index.valueOffsets[position], type)
          : this.writeArray(offset + 1, index.valueOffsets[position], type);
      out.setUint8(offset++, COMMA);
    }
    offset = closeList(out, offset, 0x7d);
    out.setUint8(offset, 0x7d);
    return offset + 1;
  }

  private writeString(offset: number, valueOffset: number, type: number): number {
    const { out, bytes, isLatin1 } = this;
    const start = getTextStart(valueOffset, type);
    const end = writeVerbatim(out, offset, this.source, start, start + readUint16(bytes, start - 2), isLatin1);
    if (end >= 0) return end;
    const json = quoteJson(readStringValue(bytes, valueOffset, type, isLatin1));
    return offset + Buffer.from(out.buffer, out.byteOffset).write(json, offset);
  }

  private writeJavaAddress(startOffset: number, valueOffset: number, type: number): number {
    const { out, bytes } = this;
    const offset = writePackedText(out, startOffset, ADDRESS);
    for (let i = 0; i < 4; i++) octets[i] = bytes[valueOffset + 3 - i];
    const end =
      type === IPV6
        ? writeBase64(out, offset, bytes, valueOffset, valueOffset + 16)
        : writeBase64(out, offset, octets, 0, 4);
    out.setUint8(end, 0x7d);
    return end + 1;
  }

  private writeScalarText(offset: number, valueOffset: number, type: number, isQuoted: boolean): number {
    const formatted = formatScalar(this.bytes, valueOffset, type, false);
    if (!isQuoted) return writeAscii(this.out, offset, formatted);
    this.out.setUint8(offset, 0x22);
    this.out.setUint8(offset + 1 + formatted.length, 0x22);
    return writeAscii(this.out, offset + 1, formatted) + 1;
  }

  private writeScalar(offset: number, valueOffset: number, type: number): number {
    const { out, bytes, isJavaFormat } = this;
    if (type === STRING || type === LONG_STRING) return this.writeString(offset, valueOffset, type);
    if (type <= INT32) return writeInteger(out, offset, readInteger(bytes, valueOffset, type));
    if (type === INT64 || type === UINT64) {
      const integer = readSafeInteger(bytes, valueOffset, type);
      const end = Number.isNaN(integer)
        ? this.writeScalarText(offset, valueOffset, type, !isJavaFormat && !this.isBigintFormat)
        : writeInteger(out, offset, integer);
      return this.isBigintFormat ? writeAscii(out, end, BIGINT_SUFFIX) : end;
    }
    if (type === BOOLEAN) return writePackedText(out, offset, bytes[valueOffset] ? TRUE : FALSE);
    if (type === BYTE) {
      return writeInteger(out, offset, isJavaFormat ? (bytes[valueOffset] << 24) >> 24 : bytes[valueOffset]);
    }
    if (type === IP_ADDR || type === IPV6) {
      return isJavaFormat
        ? this.writeJavaAddress(offset, valueOffset, type)
        : this.writeScalarText(offset, valueOffset, type, true);
    }
    const end = type === DOUBLE ? writeShortDouble(out, offset, readDouble(bytes, valueOffset)) : -1;
    if (end >= 0) return end;
    const exponentBits = type === FLOAT ? 0x7f80 : 0x7ff0;
    const isNonFinite = (readUint16(bytes, valueOffset) & exponentBits) === exponentBits;
    if (type === FLOAT && this.widensFloats && !isNonFinite)
      return writeAscii(out, offset, formatFloat(readFloat(bytes, valueOffset), DOUBLE));
    return this.writeScalarText(offset, valueOffset, type, isNonFinite);
  }

  private writeArray(startOffset: number, valueOffset: number, type: number): number {
    const { out, bytes } = this;
    if (type === ARRAY + BYTE && this.isJavaFormat) {
      return writeBase64(out, startOffset, bytes, valueOffset + 2, valueOffset + 2 + readUint16(bytes, valueOffset));
    }
    out.setUint8(startOffset, 0x5b);
    let offset = startOffset + 1;
    for (const element of getElementOffsets(bytes, valueOffset, type)) {
      offset =
        element === NULL_ELEMENT
          ? writePackedText(out, offset, NULL)
          : this.writeScalar(offset, element, getElementType(type));
      out.setUint8(offset++, COMMA);
    }
    return closeList(out, offset, 0x5d);
  }
}
