/** The maximum number of messages in one batch. */
export const PAGE_SIZE = 1024;

/** The processing state of one message. */
export enum MessageState {
  Queued = 0,
  Started = 1,
  /** The handler has ended, and its output has been posted to the pool. */
  Finished = 2,
  /** Only for the first message of a batch: the thread has opened the batch, or the pool has recalled it. */
  Opened = 3,
  Recalled = 4,
}

export enum StateField {
  /** Set by the pool: no handler may start. */
  Halted = 0,
  /** Messages whose handler has started. */
  StartedCount = 1,
  /** Batches that the thread has read to the end while it had capacity for another message. */
  ConsumedBatchCount = 2,
  /**
   * The number of messages that take `TARGET_BATCH_MS`. It is 0 if one takes longer, or before the first measurement.
   */
  TargetBatchSize = 3,
  /** The recent average processing time. */
  MicrosPerMessage = 4,
}

/** Long enough to amortize the cost of a task, and short enough to distribute work evenly. */
export const TARGET_BATCH_MS = 2;

const FIELD_COUNT = 16;

/**
 * The memory that one thread shares with its pool. The pool reads it synchronously, also after the thread has exited,
 * so a crash loses only the messages that had started. Each batch uses one page of `messageStates`.
 */
export class SharedWorkerState {
  readonly fields: Int32Array;
  readonly messageStates: Uint8Array;

  constructor(readonly memory: SharedArrayBuffer) {
    this.fields = new Int32Array(memory, 0, FIELD_COUNT);
    this.messageStates = new Uint8Array(memory, this.fields.byteLength);
  }

  static create(pageCount: number): SharedWorkerState {
    return new SharedWorkerState(
      new SharedArrayBuffer(FIELD_COUNT * Int32Array.BYTES_PER_ELEMENT + pageCount * PAGE_SIZE),
    );
  }

  /** The thread and the pool may claim a batch concurrently. Returns whether the caller succeeded. */
  claimBatch(page: number, state: MessageState.Opened | MessageState.Recalled): boolean {
    return Atomics.compareExchange(this.messageStates, page, MessageState.Queued, state) === MessageState.Queued;
  }

  read(field: StateField): number {
    return Atomics.load(this.fields, field);
  }
}
