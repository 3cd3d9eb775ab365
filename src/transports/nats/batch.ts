// An offer is one NATS message: each element after its length, a little-endian u32. The reply is a u32 count.

export const LENGTH_BYTES = 4;

/** Packs as many `elements` as fit in `maxBytes`, and at least one. */
export function packOffer(elements: readonly Uint8Array[], maxBytes: number): { bytes: Buffer; count: number } {
  let size = LENGTH_BYTES + elements[0].length;
  let count = 1;
  for (; count < elements.length && size + LENGTH_BYTES + elements[count].length <= maxBytes; count++) {
    size += LENGTH_BYTES + elements[count].length;
  }
  const bytes = Buffer.allocUnsafe(size);
  for (let index = 0, offset = 0; index < count; offset += elements[index++].length) {
    offset = bytes.writeUInt32LE(elements[index].length, offset);
    bytes.set(elements[index], offset);
  }
  return { bytes, count };
}

/** Returns malformed `bytes` as one element, which the router counts as a decode error. */
export function unpackOffer(bytes: Buffer): Buffer[] {
  const elements: Buffer[] = [];
  let offset = 0;
  while (offset + LENGTH_BYTES <= bytes.length) {
    const start = offset + LENGTH_BYTES;
    offset = start + bytes.readUInt32LE(offset);
    elements.push(bytes.subarray(start, offset));
  }
  return offset === bytes.length && offset > 0 ? elements : [bytes];
}
