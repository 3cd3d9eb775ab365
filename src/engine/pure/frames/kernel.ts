import {
  EnvelopeLayout,
  FRAME_MAGIC,
  FRAME_VERSION,
  type FrameKernel,
  FrameLayout,
  INVALID_LENGTH,
  NAME_SLOT_BYTES,
  NAME_SLOT_COUNT,
  NOT_A_FRAME,
  UNCACHED,
  UNSUPPORTED_VERSION,
} from '../../kernels/frames.js';

const readInt32 = (bytes: Uint8Array, offset: number): number =>
  bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16) | (bytes[offset + 3] << 24);
const readUint32 = (bytes: Uint8Array, offset: number): number => readInt32(bytes, offset) >>> 0;

function validateFrame(frame: Uint8Array): number {
  const { length } = frame;
  if (length <= FrameLayout.version || (frame[0] | (frame[1] << 8)) !== FRAME_MAGIC) return NOT_A_FRAME;
  if (frame[FrameLayout.version] !== FRAME_VERSION) return UNSUPPORTED_VERSION;
  if (length < FrameLayout.size || readUint32(frame, FrameLayout.length) !== length) return INVALID_LENGTH;
  let offset = FrameLayout.size + frame[FrameLayout.sourceLength];
  let count = 0;
  for (; offset + EnvelopeLayout.size <= length; count++) {
    const size = readUint32(frame, offset + EnvelopeLayout.length);
    const minSize =
      EnvelopeLayout.size +
      readUint32(frame, offset + EnvelopeLayout.addressLength) +
      readUint32(frame, offset + EnvelopeLayout.metadataLength);
    if (size < minSize) return INVALID_LENGTH;
    offset += size;
  }
  return offset === length && count === readUint32(frame, FrameLayout.count) ? count : INVALID_LENGTH;
}

function computeSlot(frame: Uint8Array, start: number, length: number): number {
  const end = start + length;
  let hash = length;
  let offset = start;
  for (; offset + 4 <= end; offset += 4) {
    hash = Math.imul(hash ^ readInt32(frame, offset), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  for (; offset < end; offset++) hash = Math.imul(hash ^ frame[offset], 0x9e3779b1);
  return (Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) >>> 16) % NAME_SLOT_COUNT;
}

function lookUpName(frame: Uint8Array, start: number, length: number, cache: Uint8Array): number {
  if (length >= NAME_SLOT_BYTES) return UNCACHED;
  const slot = computeSlot(frame, start, length);
  const nameOffset = slot * NAME_SLOT_BYTES + 1;
  let equalCount = 0;
  if (cache[nameOffset - 1] === length + 1) {
    while (equalCount < length && cache[nameOffset + equalCount] === frame[start + equalCount]) equalCount++;
    if (equalCount === length) return slot;
  }
  cache[nameOffset - 1] = length + 1;
  for (; equalCount < length; equalCount++) cache[nameOffset + equalCount] = frame[start + equalCount];
  return ~slot;
}

export const frameKernel: FrameKernel = {
  split(frame, cache, slots) {
    const count = validateFrame(frame);
    if (count < 0) return count;
    slots[0] = lookUpName(frame, FrameLayout.size, frame[FrameLayout.sourceLength], cache);
    let offset = FrameLayout.size + frame[FrameLayout.sourceLength];
    for (let index = 1; index <= count; index++) {
      const addressLength = readUint32(frame, offset + EnvelopeLayout.addressLength);
      slots[index] = lookUpName(frame, offset + EnvelopeLayout.size, addressLength, cache);
      offset += readUint32(frame, offset + EnvelopeLayout.length);
    }
    return count;
  },
};
