export interface Batch {
  /** The text of a JSON array. */
  readonly json: string;
  readonly receivedAt: number;
  next?: Batch;
}

const BATCH_OVERHEAD_BYTES = 128;

/** An upper bound, because a string uses one or two bytes for each code unit. */
const measureBytes = ({ json }: Batch): number => 2 * json.length + BATCH_OVERHEAD_BYTES;

/** A FIFO queue of batches. They stay unparsed, so that their size is known. */
export class BatchBuffer {
  byteCount = 0;
  #head?: Batch;
  #tail?: Batch;

  get hasMultipleBatches(): boolean {
    return this.#head !== this.#tail;
  }

  push(batch: Batch): void {
    if (this.#tail) this.#tail.next = batch;
    else this.#head = batch;
    this.#tail = batch;
    this.byteCount += measureBytes(batch);
  }

  shift(): Batch | undefined {
    const batch = this.#head;
    if (!batch) return undefined;
    this.#head = batch.next;
    batch.next = undefined;
    if (!this.#head) this.#tail = undefined;
    this.byteCount -= measureBytes(batch);
    return batch;
  }

  clear(): void {
    this.#head = undefined;
    this.#tail = undefined;
    this.byteCount = 0;
  }
}
