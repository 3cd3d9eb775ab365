// A delivery of a stream's messages is one envelope. Its value is a frame of the stored envelopes, each with its index
// in its record as its id.
import { getFirstEnvelopeOffset } from '../../codec/frame-slices.js';
import type { StoredEntry } from '../../core/stream-threads.js';
import { EnvelopeLayout, FrameLayout } from '../../engine/kernels/frames.js';

/** The most messages of a delivery that is not a batch. */
export const MAX_DELIVERY_COUNT = 1024;
/** A thread starts no more messages of a delivery after this long, so that acknowledgements keep up. */
export const DELIVERY_SLICE_MS = 10;

/** Consecutive messages of a delivery that come from one record. */
export type RecordRun = [idPrefix: string, partition: number, messageCount: number];
export type DeliveryMetadata = [slot: number, attempt: number, runs: RecordRun[]];

/** The shared counters of one delivery, at `slot * FIELD_COUNT`. The pool can read them after a crash. */
export enum DeliveryField {
  /** The delivery's id while it is queued, then `RUNNING`. The pool sets it to `CANCELLED`. */
  State = 0,
  StartedCount = 1,
  /** Messages that have succeeded, and whose output has been posted to the pool. */
  PostedCount = 2,
}
/** One cache line for each delivery. */
export const FIELD_COUNT = 16;
export const RUNNING = -1;
export const CANCELLED = 0;

/** The id of an output envelope that appends to a stream. It is 0 outside a delivery. */
export const encodeOrigin = (deliveryId: number, index: number): number => deliveryId * MAX_DELIVERY_COUNT + index;
export const getOriginId = (origin: number): number => Math.floor(origin / MAX_DELIVERY_COUNT);
export const getOriginIndex = (origin: number): number => origin % MAX_DELIVERY_COUNT;

export const getEntrySize = ({ record, frameOffset }: StoredEntry): number =>
  record.frame.readUInt32LE(frameOffset + EnvelopeLayout.length);

/** Copies the envelopes of `entries` into one frame, without decoding them. */
export function packEntries(entries: readonly StoredEntry[]): { frame: Buffer; runs: RecordRun[] } {
  const firstFrame = entries[0].record.frame;
  let offset = getFirstEnvelopeOffset(firstFrame);
  let length = offset;
  for (const entry of entries) length += getEntrySize(entry);
  const frame = Buffer.allocUnsafe(length);
  const view = new DataView(frame.buffer, frame.byteOffset, length);
  firstFrame.copy(frame, 0, 0, offset);
  view.setUint32(FrameLayout.length, length, true);
  view.setUint32(FrameLayout.count, entries.length, true);
  const runs: RecordRun[] = [];
  for (let from = 0, to = 1; from < entries.length; from = to++) {
    const { record, frameOffset } = entries[from];
    while (to < entries.length && entries[to].record === record && entries[to].index === entries[to - 1].index + 1)
      to++;
    const last = entries[to - 1];
    const copiedBytes = record.frame.copy(frame, offset, frameOffset, last.frameOffset + getEntrySize(last));
    for (let index = from; index < to; index++) {
      const entry = entries[index];
      view.setFloat64(offset + entry.frameOffset - frameOffset + EnvelopeLayout.id, entry.index, true);
    }
    offset += copiedBytes;
    if (from > 0 && entries[from - 1].record === record) runs[runs.length - 1][2] += to - from;
    else runs.push([record.idPrefix, record.partition, to - from]);
  }
  return { frame, runs };
}
