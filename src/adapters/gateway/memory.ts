import { ByteBudget } from '../../common/byte-budget.js';
import type { Limits } from './limits.js';
import { SlabPool } from './slab-pool.js';

const MAX_TARGET_BATCH_BYTES = 1 << 20;
/** A client's share of the memory holds this many batches. */
const BATCHES_PER_CLIENT = 8;

/** The memory that a gateway's clients share, and the thresholds that keep healthy clients within it. */
export class GatewayMemory {
  readonly budget: ByteBudget;
  readonly slabs = new SlabPool();
  /** The largest JSON item that is sent with its value. */
  readonly maxItemBytes: number;
  /** Queued events of this size are sent without waiting for `batchSize`. It shrinks as clients are added. */
  targetBatchBytes = 0;

  constructor(private readonly limits: Limits) {
    this.budget = new ByteBudget(limits.maxTotalBytes);
    this.maxItemBytes = Math.min(limits.maxClientBytes, limits.maxTotalBytes >> 1);
    this.setClientCount(1);
  }

  /** Above this backlog, a client applies backpressure to publishers. */
  get highWaterBytes(): number {
    return 3 * this.targetBatchBytes;
  }

  /** Above `targetBatchBytes`, so that a partial batch never blocks a publisher. */
  get lowWaterBytes(): number {
    return 2 * this.targetBatchBytes;
  }

  setClientCount(clientCount: number): void {
    const { maxClientBytes, maxTotalBytes } = this.limits;
    const clientBytes = Math.min(maxClientBytes, maxTotalBytes / Math.max(1, clientCount));
    this.targetBatchBytes = Math.min(MAX_TARGET_BATCH_BYTES, Math.ceil(clientBytes / BATCHES_PER_CLIENT));
  }
}
