const BLOCK_BYTES = 16 * 1024;
const MAX_FREE_BLOCKS = 64;

/** Shared by all queues of the thread. */
const freeBlocks: Buffer[] = [];

/** The queued events of one selection. Memory use is the event bytes, plus `sizes` and less than two blocks. */
export class EventQueue {
  private readonly blocks: Buffer[] = [];
  /** In the first block. */
  private readOffset = 0;
  /** In the last block. */
  private writeOffset = BLOCK_BYTES;
  private storedBytes = 0;
  /** The size of each event, including its separator. Entries before `firstIndex` have been removed from the queue. */
  private sizes: number[] = [];
  private firstIndex = 0;

  /** `separatorLength` is 1 if the byte `separator` follows each event, otherwise 0. */
  constructor(
    private readonly separatorLength: number,
    private readonly separator: number,
  ) {}

  get count(): number {
    return this.sizes.length - this.firstIndex;
  }

  get byteLength(): number {
    return Math.max(0, this.storedBytes - this.separatorLength);
  }

  append(source: Buffer, start: number, end: number): void {
    for (let offset = start; offset < end;) {
      const length = source.copy(this.getWritableBlock(), this.writeOffset, offset, end);
      this.writeOffset += length;
      offset += length;
    }
    if (this.separatorLength) this.getWritableBlock()[this.writeOffset++] = this.separator;
    this.storedBytes += end - start + this.separatorLength;
    this.sizes.push(end - start + this.separatorLength);
  }

  measureEvents(count: number): number {
    if (count > this.count) throw new RangeError(`count is ${count}; the maximum is ${this.count}`);
    let size = 0;
    for (let i = this.firstIndex; i < this.firstIndex + count; i++) size += this.sizes[i];
    return Math.max(0, size - this.separatorLength);
  }

  takeEvents(count: number, target: Buffer, offset: number): void {
    if (count === 0) return;
    const size = this.measureEvents(count);
    const capacity = target.length - offset;
    if (size > capacity) throw new RangeError(`target.length - offset is ${capacity}; the minimum is ${size}`);
    for (let copied = 0; copied < size;) {
      const length = Math.min(size - copied, BLOCK_BYTES - this.readOffset);
      copied += this.blocks[0].copy(target, offset + copied, this.readOffset, this.readOffset + length);
      this.advanceReadOffset(length);
    }
    this.advanceReadOffset(this.separatorLength);
    this.storedBytes -= size + this.separatorLength;
    this.firstIndex += count;
    if (this.firstIndex < this.count) return;
    this.sizes = this.sizes.slice(this.firstIndex);
    this.firstIndex = 0;
  }

  private getWritableBlock(): Buffer {
    const { blocks } = this;
    if (this.writeOffset === BLOCK_BYTES) {
      blocks.push(freeBlocks.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES));
      this.writeOffset = 0;
    }
    return blocks[blocks.length - 1];
  }

  private advanceReadOffset(length: number): void {
    this.readOffset += length;
    if (this.readOffset < BLOCK_BYTES) return;
    const block = this.blocks.shift() as Buffer;
    if (freeBlocks.length < MAX_FREE_BLOCKS) freeBlocks.push(block);
    this.readOffset = 0;
  }
}
