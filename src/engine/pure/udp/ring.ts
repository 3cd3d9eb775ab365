import { BATCH_BYTES, HEADER_BYTES, type Receipt, writeRecord } from '../../kernels/record.js';

interface Block {
  bytes: Buffer;
  usedBytes: number;
}

/** A bounded queue of records for the event loop, in blocks of one batch each. Blocks are allocated on demand. */
export class Ring {
  private readonly blocks: Block[] = [];
  private freeBlock: Block | undefined;
  private readonly maxBlocks: number;

  constructor(bytes: number) {
    this.maxBlocks = Math.ceil(bytes / BATCH_BYTES);
  }

  get isEmpty(): boolean {
    return this.blocks.length === 0;
  }

  /** Returns false if the ring is full. */
  push(datagram: Uint8Array, receipt: Receipt): boolean {
    let block = this.blocks.at(-1);
    if (block === undefined || block.usedBytes + HEADER_BYTES + datagram.length > BATCH_BYTES) {
      if (this.blocks.length >= this.maxBlocks) return false;
      block = this.freeBlock ?? { bytes: Buffer.allocUnsafeSlow(BATCH_BYTES), usedBytes: 0 };
      block.usedBytes = 0;
      this.freeBlock = undefined;
      this.blocks.push(block);
    }
    block.usedBytes = writeRecord(block.bytes, block.usedBytes, datagram, receipt);
    return true;
  }

  pop(batch: Buffer): number {
    const block = this.blocks.shift();
    if (block === undefined) return 0;
    this.freeBlock = block;
    return block.bytes.copy(batch, 0, 0, block.usedBytes);
  }
}
