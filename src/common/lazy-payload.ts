/** The formats of lazy payloads. The codec assigns a body encoding and an escape kind to each. */
export type PayloadFormat = 'lwes';

/**
 * A message value that keeps its encoded bytes and decodes only what is read. Generic code detects one with
 * `instanceof` and uses only these members. Subclasses are immutable, and this class has no fields, so that
 * constructing one costs nothing extra.
 */
export abstract class LazyPayload {
  abstract get payloadFormat(): PayloadFormat;

  /** The size in bytes of the record: the form in which it crosses threads, disks and brokers. */
  abstract get recordLength(): number;

  /** Writes the record to `target` at `offset`, and returns the offset after it. */
  abstract writeRecord(target: Buffer, offset: number): number;

  /** Decodes the top-level field `key`. Returns undefined if there is none. */
  abstract get(key: string): unknown;

  /** Decodes every field. */
  abstract toObject(): unknown;

  abstract toJSON(): unknown;

  /** Returns an equal payload that shares no bytes with this one. It may retain Node's Buffer pool until `compact`. */
  abstract clone(): LazyPayload;

  /**
   * Moves the bytes to their own memory if they are a small part of a backing store, such as a listener's slab.
   * Returns how many bytes the payload then retains.
   */
  abstract compact(): number;

  /** Returns a copy of the record. */
  toRecord(): Buffer {
    const record = Buffer.allocUnsafe(this.recordLength);
    this.writeRecord(record, 0);
    return record;
  }
}
