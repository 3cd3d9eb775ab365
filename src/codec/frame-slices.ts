// Slices frames that this process wrote into smaller frames, without decoding or validating them.
import { EnvelopeLayout, FrameLayout } from '../engine/kernels/frames.js';
import { copyBytes, copyInBulk } from './byte-sink.js';

export const getFirstEnvelopeOffset = (frame: Buffer): number => FrameLayout.size + frame[FrameLayout.sourceLength];

/** Returns the offset of the envelope that is `count` envelopes after the one at `offset`. */
export function skipEnvelopes(frame: Buffer, offset: number, count: number): number {
  let end = offset;
  for (let remainingCount = count; remainingCount > 0; remainingCount--)
    end += frame.readUInt32LE(end + EnvelopeLayout.length);
  return end;
}

/** Returns a new frame with the `count` envelopes between the offsets `start` and `end`. */
export function sliceFrame(
  frame: Buffer,
  start: number,
  end: number,
  count: number,
  allocate = Buffer.allocUnsafe,
): Buffer {
  const headerLength = getFirstEnvelopeOffset(frame);
  const slice = allocate(headerLength + end - start);
  copyBytes(frame, 0, headerLength, slice, 0);
  copyInBulk(frame.subarray(start, end), slice, headerLength);
  slice.writeUInt32LE(slice.length, FrameLayout.length);
  slice.writeUInt32LE(count, FrameLayout.count);
  return slice;
}
