import { copyInBulk } from '../../codec/byte-sink.js';

/** The default high-water mark of a pool, plus one message of the maximum size. */
const MAX_CAPACITY_BYTES = 40 << 20;
const SHARE_OF_QUEUE_LIMIT = 5 / 8;
const BLOCK_BYTES = 16 << 10;

const countBlocks = (bytes: number): number => Math.ceil(bytes / BLOCK_BYTES);

/**
 * The shared memory in which one pool stores its frames, and from which its threads copy their batches. It outlives the
 * threads. Reusing it saves the main thread a full garbage collection every few dozen MiB. Untouched pages cost no
 * memory.
 */
export class SharedArena {
  memory: SharedArrayBuffer;
  private usedBlocks: Uint8Array;
  private peakBlockCount = 0;

  constructor(maxQueuedBytes = Infinity) {
    this.usedBlocks = new Uint8Array(countBlocks(Math.min(maxQueuedBytes * SHARE_OF_QUEUE_LIMIT, MAX_CAPACITY_BYTES)));
    this.memory = new SharedArrayBuffer(this.usedBlocks.length * BLOCK_BYTES);
  }

  /** Copies `frame` to the first free blocks, which reuses resident pages, or to a new buffer if none fit. */
  copyFrame(frame: Buffer): Buffer {
    const blockCount = countBlocks(frame.length);
    const first = this.findFreeBlocks(blockCount);
    // Not from Node's Buffer pool, where a small frame would pin a whole slab.
    if (first < 0) return Buffer.from(new Uint8Array(frame).buffer);
    this.usedBlocks.fill(1, first, first + blockCount);
    this.peakBlockCount = Math.max(this.peakBlockCount, first + blockCount);
    const copy = Buffer.from(this.memory, first * BLOCK_BYTES, frame.length);
    copyInBulk(frame, copy, 0);
    return copy;
  }

  contains(frame: Buffer): boolean {
    return frame.buffer === this.memory;
  }

  release(frame: Buffer): void {
    if (!this.contains(frame)) return;
    const first = frame.byteOffset / BLOCK_BYTES;
    this.usedBlocks.fill(0, first, first + countBlocks(frame.length));
  }

  /** Releases the memory, because the application may keep an ended subscription for a long time. */
  close(): void {
    // The garbage collector does not count shared memory, so that of ended pools would accumulate. It does count
    // `ballast`, which has the same lifetime and whose pages are never touched.
    Object.assign(this.memory, { ballast: new ArrayBuffer(this.peakBlockCount * BLOCK_BYTES) });
    this.memory = new SharedArrayBuffer(0);
    this.usedBlocks = new Uint8Array(0);
  }

  private findFreeBlocks(blockCount: number): number {
    const { usedBlocks } = this;
    for (let block = 0, freeCount = 0; block < usedBlocks.length; block++) {
      freeCount = usedBlocks[block] === 0 ? freeCount + 1 : 0;
      if (freeCount === blockCount) return block + 1 - blockCount;
    }
    return -1;
  }
}
