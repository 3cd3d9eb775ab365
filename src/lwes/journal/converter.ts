import { asDataView } from '../../common/bytes.js';
import { BATCH_BYTES, HEADER_BYTES } from '../../engine/kernels/record.js';
import { ENTRY_HEADER_BYTES, isEntryHeader, toRecordHeader } from './format.js';
import { CHUNK_BYTES } from './inflate.js';

/** Converts journal entries to records. Input and output share one buffer, because `copyWithin` is the fastest copy. */
export class Converter {
  readonly #bytes = Buffer.alloc(BATCH_BYTES + 2 * CHUNK_BYTES);
  readonly #view = asDataView(this.#bytes);
  readonly #reversed: boolean;
  #start = BATCH_BYTES;
  #end = BATCH_BYTES;
  recordCount = 0;
  offset = 0;
  isCorrupt = false;

  constructor(reversed: boolean) {
    this.#reversed = reversed;
  }

  get hasPartialEntry(): boolean {
    return this.#start < this.#end;
  }

  /** Appends up to CHUNK_BYTES of input. Call it only after `readBatch` has returned undefined. */
  add(chunk: Uint8Array): void {
    this.#bytes.copyWithin(BATCH_BYTES, this.#start, this.#end);
    const chunkOffset = BATCH_BYTES + this.#end - this.#start;
    this.#bytes.set(chunk, chunkOffset);
    this.#start = BATCH_BYTES;
    this.#end = chunkOffset + chunk.length;
  }

  readBatch(): Buffer | undefined {
    const bytes = this.#bytes;
    const view = this.#view;
    let entry = this.#start;
    let size = 0;
    while (entry + ENTRY_HEADER_BYTES <= this.#end) {
      this.isCorrupt = !isEntryHeader(view, entry);
      const length = view.getUint16(entry);
      const next = entry + ENTRY_HEADER_BYTES + length;
      if (this.isCorrupt || next > this.#end || size + HEADER_BYTES + length > BATCH_BYTES) break;
      toRecordHeader(view, entry, size, this.#reversed);
      bytes.copyWithin(size + HEADER_BYTES, next - length, next);
      size += HEADER_BYTES + length;
      entry = next;
      this.recordCount++;
    }
    this.offset += entry - this.#start;
    this.#start = entry;
    return size > 0 ? bytes.subarray(0, size) : undefined;
  }
}
