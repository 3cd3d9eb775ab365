const MIN_SLAB_BYTES = 4 << 10;
const MAX_FREE_BYTES = 8 << 20;

const getSizeClass = (byteCount: number): number => 32 - Math.clz32(Math.max(byteCount, MIN_SLAB_BYTES) - 1);

/**
 * Write buffers, shared by a gateway's clients. Sizes are powers of two, so a blocked write pins less than twice the
 * size that it requested. While sockets accept their writes at once, one buffer of each size serves them all.
 */
export class SlabPool {
  private readonly freeSlabs: Buffer[][] = Array.from({ length: 33 }, () => []);
  private freeBytes = 0;

  acquire(minBytes: number): Buffer {
    const sizeClass = getSizeClass(minBytes);
    const slab = this.freeSlabs[sizeClass].pop();
    if (slab === undefined) return Buffer.allocUnsafeSlow(2 ** sizeClass);
    this.freeBytes -= slab.length;
    return slab;
  }

  release(slab: Buffer): void {
    if (this.freeBytes + slab.length > MAX_FREE_BYTES) return;
    this.freeBytes += slab.length;
    this.freeSlabs[getSizeClass(slab.length)].push(slab);
  }
}
