const MIN_CAPACITY_BYTES = 64 << 10;
const MAX_GROWTH_BYTES = 32 << 20;

/**
 * Memory for the records of one commit, reused by the next. New buffers cost more than filling them: small ones in
 * allocation, and large ones in page faults and garbage collection.
 */
export class RecordArena {
  /** Replaced when `allocate` needs more capacity. Earlier allocations stay valid. */
  buffer: ArrayBufferLike = Buffer.allocUnsafeSlow(MIN_CAPACITY_BYTES).buffer;
  bytes = Buffer.from(this.buffer);
  view = new DataView(this.buffer);
  private usedBytes = 0;

  /** Returns the offset of `byteCount` bytes in `buffer`. */
  allocate(byteCount: number): number {
    if (this.usedBytes + byteCount > this.bytes.length) {
      this.bytes = Buffer.allocUnsafeSlow(Math.max(byteCount, Math.min(this.bytes.length * 2, MAX_GROWTH_BYTES)));
      this.buffer = this.bytes.buffer;
      this.view = new DataView(this.buffer);
      this.usedBytes = 0;
    }
    this.usedBytes += byteCount;
    return this.usedBytes - byteCount;
  }

  /** No earlier allocation may be in use. */
  reset(): this {
    this.usedBytes = 0;
    return this;
  }
}
