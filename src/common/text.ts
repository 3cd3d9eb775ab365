// Converts between strings and bytes. Buffer's slice and write methods accept any Uint8Array, skip the argument checks
// of `toString` and `write`, and use simdutf. `transcode`, TextEncoder and TextDecoder are no faster at any length.
type Slicer = (this: Uint8Array, start: number, end: number) => string;
type Writer = (this: Uint8Array, text: string, offset: number, maxBytes: number) => number;

const { latin1Slice, utf8Slice } = Buffer.prototype as { latin1Slice: Slicer; utf8Slice: Slicer };
const { utf8Write } = Buffer.prototype as { utf8Write: Writer };

/** Invalid UTF-8 becomes U+FFFD. */
export function decodeText(bytes: Uint8Array, start: number, end: number, isLatin1: boolean): string {
  return isLatin1 ? latin1Slice.call(bytes, start, end) : utf8Slice.call(bytes, start, end);
}

/** Writes as much of `text` as fits in `bytes`, and returns the byte count. An unpaired surrogate becomes U+FFFD. */
export function writeUtf8(bytes: Uint8Array, text: string, offset: number): number {
  return utf8Write.call(bytes, text, offset, bytes.length - offset);
}
