/** A smaller record is a slice of Node's own pool. */
const MIN_POOLED_BYTES = 4 << 10;
const MAX_POOLED_BYTES = 1 << 20;
const MAX_IDLE_BYTES = 4 << 20;
/** Capacities are multiples of this share of a power of two, which bounds the unused part of a buffer. */
const CAPACITY_STEP = 1 / 4;

function getCapacity(length: number): number {
  const step = 2 ** (31 - Math.clz32(length)) * CAPACITY_STEP;
  return Math.ceil(length / step) * step;
}

const isPooled = (length: number): boolean => length >= MIN_POOLED_BYTES && length <= MAX_POOLED_BYTES;

/** Reuses the memory of confirmed records. V8 runs a full garbage collection for every few MiB of new Buffers. */
export class RecordPool {
  /** By capacity. */
  private readonly idleBuffers = new Map<number, ArrayBufferLike[]>();
  private idleBytes = 0;

  /** The content of the result is unspecified. */
  readonly allocate = (length: number): Buffer => {
    if (!isPooled(length)) return Buffer.allocUnsafe(length);
    const capacity = getCapacity(length);
    const idle = this.idleBuffers.get(capacity)?.pop();
    if (idle !== undefined) this.idleBytes -= capacity;
    return Buffer.from(idle ?? Buffer.allocUnsafeSlow(capacity).buffer, 0, length);
  };

  /** `record` must come from `allocate`, and must not be used afterwards. */
  release({ buffer, length }: Buffer): void {
    if (!isPooled(length)) return;
    if (this.idleBytes + buffer.byteLength > MAX_IDLE_BYTES) {
      // The idle buffers may all have capacities that are no longer requested.
      this.idleBuffers.clear();
      this.idleBytes = 0;
    }
    this.idleBuffers.getOrInsertComputed(buffer.byteLength, () => []).push(buffer);
    this.idleBytes += buffer.byteLength;
  }
}
