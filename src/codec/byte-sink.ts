import { writeUtf8 } from '../common/text.js';

/** Up to this length, a loop is faster than a call into Node to copy. */
const MAX_LOOP_LENGTH = 48;
/** The same for encoding text. */
export const MAX_TEXT_LOOP_LENGTH = 20;
const MAX_RETAINED_BYTES = 1 << 19;
/** Shorter text reserves its worst-case size, since measuring it costs as much as writing it. */
const MIN_MEASURED_LENGTH = 1 << 15;

export function copyBytes(source: Uint8Array, start: number, end: number, target: Uint8Array, offset: number): void {
  if (end - start === source.length) target.set(source, offset);
  else if (end - start > MAX_LOOP_LENGTH)
    target.set(new Uint8Array(source.buffer, source.byteOffset + start, end - start), offset);
  else for (let from = start, to = offset; from < end;) target[to++] = source[from++];
}

/** For shared memory, which `set` and `copy` move one byte at a time. `source` must not be empty. */
export function copyInBulk(source: Uint8Array, target: Buffer, offset: number): void {
  target.fill(source, offset, offset + source.length);
}

/** A small copy shares its memory with others from Node's pool. */
export function copyRange(source: Uint8Array, start: number, end: number): Buffer {
  const copy = Buffer.allocUnsafe(end - start);
  copyBytes(source, start, end, copy, 0);
  return copy;
}

/** A growable buffer. `bytes` and `view` are replaced when it grows. */
export class ByteSink {
  bytes!: Buffer;
  view!: DataView;
  length = 0;
  /** A large buffer that was released, and is reused unless it has been garbage-collected. */
  spare: WeakRef<Buffer> | undefined = undefined;
  /** Whether long text may be written as UTF-16 even if UTF-8 would be smaller. */
  allowsTextGrowth = false;
  /** The most that UTF-8 would have saved, since the owner last reset this. */
  textGrowthBytes = 0;
  private capacity = 0;

  constructor(private readonly initialCapacity: number) {
    this.allocate(initialCapacity);
  }

  /** Ensures capacity for `count` bytes after `length`. */
  reserve(count: number): void {
    if (this.length + count > this.capacity) this.grow(this.length + count);
  }

  appendByte(byte: number): void {
    this.reserve(1);
    this.bytes[this.length++] = byte;
  }

  append(source: Uint8Array, start = 0, end = source.length): void {
    this.reserve(end - start);
    copyBytes(source, start, end, this.bytes, this.length);
    this.length += end - start;
  }

  /** Appends UTF-8 and returns its length in bytes. */
  appendText(text: string): number {
    const count = text.length;
    if (count > MAX_TEXT_LOOP_LENGTH) return this.appendUtf8(text);
    this.reserve(count);
    const { bytes, length: start } = this;
    for (let index = 0; index < count; index++) {
      const code = text.charCodeAt(index);
      if (code > 0x7f) return this.appendUtf8(text);
      bytes[start + index] = code;
    }
    this.length = start + count;
    return count;
  }

  /** As `appendText`, for text that is long or not ASCII. */
  appendUtf8(text: string): number {
    this.reserve(text.length < MIN_MEASURED_LENGTH ? text.length * 3 : Buffer.byteLength(text));
    const byteCount = writeUtf8(this.bytes, text, this.length);
    this.length += byteCount;
    return byteCount;
  }

  copy(start = 0): Buffer {
    return copyRange(this.bytes, start, this.length);
  }

  /** Releases the buffer, with its content, if it exceeds `MAX_RETAINED_BYTES`. Returns whether it did. */
  shrink(): boolean {
    if (this.capacity <= MAX_RETAINED_BYTES) return false;
    this.allocate(this.initialCapacity);
    this.length = 0;
    return true;
  }

  private grow(minCapacity: number): void {
    const previous = this.bytes;
    this.allocate(Math.max(minCapacity, this.capacity * 2));
    previous.copy(this.bytes, 0, 0, this.length);
  }

  private allocate(capacity: number): void {
    // Small frames must not keep the spare alive.
    const spare = capacity > MAX_RETAINED_BYTES ? this.spare?.deref() : undefined;
    if (spare !== undefined) this.spare = undefined;
    this.bytes = spare !== undefined && spare.length >= capacity ? spare : Buffer.allocUnsafeSlow(capacity);
    this.capacity = this.bytes.length;
    this.view = new DataView(this.bytes.buffer, 0, this.capacity);
  }
}
