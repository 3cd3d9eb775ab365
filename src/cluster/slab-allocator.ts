const SLAB_BYTES = 64 << 10;
const MAX_SHARED_BYTES = SLAB_BYTES / 4;

/**
 * Allocates buffers for one FIFO queue. A small buffer from Node's pool keeps unrelated data alive; one from here
 * shares its slab only with its neighbours in the queue.
 */
export function createSlabAllocator(): (length: number) => Buffer {
  let slab = new ArrayBuffer(0);
  let offset = 0;
  return (length) => {
    if (length > MAX_SHARED_BYTES) return Buffer.allocUnsafeSlow(length);
    if (offset + length > slab.byteLength) {
      slab = Buffer.allocUnsafeSlow(SLAB_BYTES).buffer;
      offset = 0;
    }
    offset += length;
    return Buffer.from(slab, offset - length, length);
  };
}
