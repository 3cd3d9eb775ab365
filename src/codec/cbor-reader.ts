// Decodes the structure of CBOR. cbor-x rejects indefinite-length strings, which Jackson writes for long ones, and it
// allocates every map key, which is most of the cost of a small message.
import { asDataView } from '../common/bytes.js';
import { addProperty, createObject, MAX_SHAPE_KEY_COUNT, ShapeCache } from '../common/object-shapes.js';
import { decodeText } from '../common/text.js';
import { copyRange } from './byte-sink.js';
import { Info, Major, Simple } from './cbor-items.js';
import { WireError } from './errors.js';
import { DecodedKeyCache, MAX_KEY_BYTES } from './map-keys.js';
import { MAX_DEPTH } from './value-walk.js';

/** Short ASCII strings are sliced from one decoded window, since a call into Node costs more than a slice. */
const MAX_SHORT_TEXT_BYTES = 128;
const WINDOW_BYTES = 512;
/** A shorter input is copied, which costs less than creating a DataView of it. */
const SCRATCH_BYTES = 2048;
const MIN_LONG_ARRAY_LENGTH = 16;
const SHORT_TEXT_HEAD = Major.Text << 5;

function decodeHalfFloat(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = exponent === 0 ? fraction * 2 ** -24 : (1024 + fraction) * 2 ** (exponent - 25);
  const magnitude = exponent < 31 ? finite : fraction === 0 ? Infinity : Number.NaN;
  return bits & 0x8000 ? -magnitude : magnitude;
}

function isAsciiRange(view: DataView, start: number, end: number): boolean {
  let bits = 0;
  if (end - start < 4) for (let offset = start; offset < end; offset++) bits |= view.getUint8(offset);
  else {
    bits = view.getInt32(end - 4, true);
    for (let offset = start; offset < end - 4; offset += 4) bits |= view.getInt32(offset, true);
  }
  return (bits & 0x80808080) === 0;
}

/** The decoding choices that CBOR leaves to the application. */
export interface Dialect {
  readonly undefinedValue: null | undefined;
  /** Whether an eight-byte integer becomes a number if it is safe. Otherwise it is always a bigint. */
  readonly narrowsIntegers: boolean;
  /** `encoded` is the whole item including its tag, or undefined if it is nested in another tag. */
  decodeTag(tag: number, content: unknown, encoded: Buffer | undefined): unknown;
}

export class CborReader {
  private readonly scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);
  private readonly scratchView = asDataView(this.scratch);
  private bytes: Buffer = this.scratch;
  /** Always views `bytes`. It is kept until the next microtask, since the values of a frame share it. */
  private view = this.scratchView;
  private isReleaseScheduled = false;
  private offset = 0;
  private end = 0;
  private window = '';
  private windowOffset = 0;
  private isInsideTag = false;
  /** The cache slot of the latest key, which serves as its hash. */
  private keySlot = 0;
  private readonly keyCache = new DecodedKeyCache();
  private readonly shapeCache = new ShapeCache();

  constructor(private readonly dialect: Dialect) {}

  /** The result shares no memory with `bytes`. Throws a WireError unless the range is exactly one item. */
  read(bytes: Buffer, start: number, end: number): unknown {
    this.setInput(bytes);
    this.offset = start;
    this.end = end;
    this.window = '';
    this.windowOffset = 0;
    this.isInsideTag = false;
    const value = this.readValue(0);
    if (this.offset !== end) throw new WireError(`Invalid CBOR: ${end - this.offset} bytes follow the item`);
    return value;
  }

  private setInput(bytes: Buffer): void {
    if (bytes === this.bytes) return;
    const isShort = bytes.length <= SCRATCH_BYTES;
    if (isShort) this.scratch.set(bytes);
    this.bytes = isShort ? this.scratch : bytes;
    this.view = isShort ? this.scratchView : asDataView(bytes);
    if (isShort || this.isReleaseScheduled) return;
    this.isReleaseScheduled = true;
    queueMicrotask(() => this.releaseInput());
  }

  private releaseInput(): void {
    this.isReleaseScheduled = false;
    this.bytes = this.scratch;
    this.view = this.scratchView;
  }

  private readValue(depth: number): unknown {
    const head = this.bytes[this.skip(1)];
    const info = head & 31;
    switch (head >> 5) {
      case Major.Unsigned:
        return info === Info.EightBytes ? this.readWideInteger(Major.Unsigned) : this.readArgument(info);
      case Major.Negative:
        return info === Info.EightBytes ? this.readWideInteger(Major.Negative) : -1 - this.readArgument(info);
      case Major.Bytes:
        return info === Info.Indefinite ? this.readChunks(Major.Bytes) : this.readBytes(this.readArgument(info));
      case Major.Text:
        return info === Info.Indefinite
          ? this.readChunks(Major.Text).toString()
          : this.readText(this.readArgument(info));
      case Major.Array: {
        const count = this.readCount(info, depth);
        return count < MIN_LONG_ARRAY_LENGTH ? this.readArray(count, depth + 1) : this.readLongArray(count, depth + 1);
      }
      case Major.Map:
        return this.readMap(this.readCount(info, depth), depth + 1);
      case Major.Tag:
        return this.readTagged(info, depth);
      default:
        return this.readSimple(head);
    }
  }

  /** Advances by `count` bytes, and returns the previous offset. */
  private skip(count: number): number {
    const { offset } = this;
    if (count > this.end - offset) throw new WireError(`Truncated CBOR: ${count} bytes are needed at offset ${offset}`);
    this.offset = offset + count;
    return offset;
  }

  private readArgument(info: number): number {
    return info < Info.OneByte ? info : this.readLongArgument(info);
  }

  private readLongArgument(info: number): number {
    const { view } = this;
    if (info === Info.OneByte) return view.getUint8(this.skip(1));
    if (info === Info.TwoBytes) return view.getUint16(this.skip(2));
    if (info === Info.FourBytes) return view.getUint32(this.skip(4));
    if (info === Info.EightBytes) return view.getUint32(this.skip(4)) * 2 ** 32 + view.getUint32(this.skip(4));
    throw new WireError(`Invalid CBOR: additional information ${info} is not a length`);
  }

  private readWideInteger(major: Major): number | bigint {
    const { offset } = this;
    const magnitude = this.readArgument(Info.EightBytes);
    const integer = major === Major.Unsigned ? magnitude : -1 - magnitude;
    if (this.dialect.narrowsIntegers && Number.isSafeInteger(integer)) return integer;
    const exact = this.view.getBigUint64(offset);
    return major === Major.Unsigned ? exact : -1n - exact;
  }

  /** Returns a container's member count, or -1 for an indefinite length. An envelope adds one level of depth. */
  private readCount(info: number, depth: number): number {
    if (depth > MAX_DEPTH + 1) throw new WireError(`Invalid CBOR: the nesting depth exceeds ${MAX_DEPTH}`);
    return info === Info.Indefinite ? -1 : this.readArgument(info);
  }

  private hasMore(remainingCount: number): boolean {
    if (remainingCount >= 0) return remainingCount > 0;
    if (this.bytes[this.offset] !== Simple.Break) return true;
    this.skip(1);
    return false;
  }

  private readBytes(length: number): Buffer {
    return copyRange(this.bytes, this.skip(length), this.offset);
  }

  private readText(length: number): string {
    const start = this.skip(length);
    const { bytes, offset: end } = this;
    if (length > MAX_SHORT_TEXT_BYTES || !isAsciiRange(this.view, start, end))
      return decodeText(bytes, start, end, false);
    if (end > this.windowOffset + this.window.length) {
      this.window = decodeText(bytes, start, Math.min(start + WINDOW_BYTES, this.end), true);
      this.windowOffset = start;
    }
    return this.window.substring(start - this.windowOffset, end - this.windowOffset);
  }

  /** Also sets `keySlot`. */
  private readKey(depth: number): string {
    const { bytes, view, offset, keyCache } = this;
    const info = bytes[offset] - SHORT_TEXT_HEAD;
    const size = info < Info.OneByte ? info + 1 : info === Info.OneByte ? bytes[offset + 1] + 2 : 0;
    if (!(size > 0 && size <= MAX_KEY_BYTES && size <= this.end - offset)) {
      const key = String(this.readValue(depth));
      this.keySlot = 0;
      return key;
    }
    let slot = keyCache.findSlot(view, offset, size);
    if (slot >= 0) this.offset = offset + size;
    else {
      slot = ~slot;
      keyCache.set(slot, this.readValue(depth) as string, view, offset, size);
    }
    this.keySlot = slot;
    return keyCache.keys[slot];
  }

  private readChunks(major: Major): Buffer {
    const chunks: Buffer[] = [];
    while (this.hasMore(-1)) {
      const head = this.bytes[this.skip(1)];
      if (head >> 5 !== major)
        throw new WireError(`Invalid CBOR: a string of major type ${major} has a chunk of type ${head >> 5}`);
      const start = this.skip(this.readArgument(head & 31));
      if (this.offset > start) chunks.push(this.bytes.subarray(start, this.offset));
    }
    return Buffer.concat(chunks);
  }

  private readArray(count: number, depth: number): unknown[] {
    const array: unknown[] = [];
    for (let remainingCount = count; this.hasMore(remainingCount); remainingCount--) array.push(this.readValue(depth));
    return array;
  }

  private readLongArray(count: number, depth: number): unknown[] {
    const numbers: unknown[] = this.readLeadingNumbers(count);
    return numbers.length === count ? numbers : numbers.concat(this.readArray(count - numbers.length, depth));
  }

  /** Reads the leading doubles and unsigned integers of an array. V8 stores an array of only numbers unboxed. */
  private readLeadingNumbers(count: number): number[] {
    const { bytes } = this;
    const numbers: number[] = [];
    for (let index = 0; index < count; index++) {
      const head = bytes[this.offset];
      if (head !== Simple.Double && head >= Info.EightBytes) break;
      this.skip(1);
      numbers[index] = head === Simple.Double ? this.readDouble() : this.readArgument(head);
    }
    return numbers;
  }

  private readMap(count: number, depth: number): object {
    if (count <= 0 || count > MAX_SHAPE_KEY_COUNT) return this.readEntries(count, depth);
    const keys = new Array<string>(count);
    const values = new Array<unknown>(count);
    let hash = 0;
    for (let index = 0; index < count; index++) {
      keys[index] = this.readKey(depth);
      hash = (Math.imul(hash, 2053) + this.keySlot) | 0;
      values[index] = this.readValue(depth);
    }
    return this.shapeCache.findFactory(keys, count, hash)?.(values) ?? createObject(keys, values);
  }

  private readEntries(count: number, depth: number): object {
    const object: Record<string, unknown> = {};
    for (let remainingCount = count; this.hasMore(remainingCount); remainingCount--)
      addProperty(object, this.readKey(depth), this.readValue(depth));
    return object;
  }

  private readTagged(info: number, depth: number): unknown {
    const { isInsideTag } = this;
    const start = this.offset - 1;
    const tag = this.readCount(info, depth);
    this.isInsideTag = true;
    const content = this.readValue(depth + 1);
    this.isInsideTag = isInsideTag;
    return this.dialect.decodeTag(tag, content, isInsideTag ? undefined : this.bytes.subarray(start, this.offset));
  }

  private readDouble(): number {
    return this.view.getFloat64(this.skip(8));
  }

  private readSimple(head: Simple): unknown {
    switch (head) {
      case Simple.Double:
        return this.readDouble();
      case Simple.False:
        return false;
      case Simple.True:
        return true;
      case Simple.Null:
        return null;
      case Simple.Undefined:
        return this.dialect.undefinedValue;
      case Simple.Half:
        return decodeHalfFloat(this.readArgument(Info.TwoBytes));
      case Simple.Float:
        return this.view.getFloat32(this.skip(4));
      default:
        throw new WireError(`Invalid CBOR: unknown simple value ${head & 31}`);
    }
  }
}
