import type { FrameWriter } from '../../codec/frame-writer.js';
import { LimitError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { EnvelopeLayout } from '../../engine/kernels/frames.js';

/** The key hash of a message with no ordering constraint. */
export const NO_KEY = -1;

/** A frame is finished at this size, so that it fits in the CPU cache. */
export const TARGET_FRAME_BYTES = 64 << 10;

/** If the last envelope of `writer`, of `size` bytes, exceeds `maxMessageBytes`, removes it and throws. */
export function checkEnvelopeSize(writer: FrameWriter, address: string, size: number, maxMessageBytes: number): void {
  // The limit is on the value, so the address and the fixed fields get an allowance.
  const excessBytes = size - writer.textGrowthBytes - maxMessageBytes;
  if (excessBytes <= 0 || excessBytes <= Buffer.byteLength(address) + EnvelopeLayout.size) return;
  writer.undo();
  const reason = `The message for ${describeValue(address)} is ${size} bytes; the maximum is ${maxMessageBytes}`;
  throw new LimitError('maxMessageBytes', reason);
}
