/** A frame reader or writer, which has the bytes of the value that it has just read or written. */
export interface EncodedValueSource {
  /** Returns what `copy` makes of those bytes, or undefined unless they are available and `decodeValue` reads them. */
  copyEncodedValue<Copy>(copy: (bytes: Buffer, start: number, end: number) => Copy): Copy | undefined;
}
