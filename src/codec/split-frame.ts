import { asBuffer } from '../common/bytes.js';
import { EnvelopeLayout, FrameLayout } from '../engine/kernels/frames.js';
import { SAME_METADATA } from './envelope.js';

export interface FramePart {
  readonly bytes: Buffer;
  /** The number of envelopes in `bytes`. */
  readonly count: number;
}

const getMetadataOffset = (envelope: Buffer): number =>
  EnvelopeLayout.size + envelope.readUInt32LE(EnvelopeLayout.addressLength);

/** Copies an envelope whose id is `SAME_METADATA`, and inserts the encoded `metadata`. */
function insertMetadata(envelope: Buffer, metadata: Buffer): Buffer {
  const offset = getMetadataOffset(envelope);
  const copy = Buffer.concat([envelope.subarray(0, offset), metadata, envelope.subarray(offset)]);
  copy.writeUInt32LE(copy.length, EnvelopeLayout.length);
  copy.writeUInt32LE(metadata.length, EnvelopeLayout.metadataLength);
  copy.writeDoubleLE(0, EnvelopeLayout.id);
  return copy;
}

/**
 * Splits a frame from `FrameWriter` into frames of at most `maxBytes`, keeping order and sequence numbers. An envelope
 * that cannot fit gets a frame of its own, which exceeds `maxBytes`.
 */
export function splitFrame(bytes: Uint8Array, maxBytes: number): FramePart[] {
  const frame = asBuffer(bytes);
  const header = frame.subarray(0, FrameLayout.size + frame[FrameLayout.sourceLength]);
  const isSequenced = frame.readUInt32LE(FrameLayout.stream) !== 0;
  const parts: FramePart[] = [];
  let sequence = frame.readDoubleLE(FrameLayout.sequence);
  let envelopes: Buffer[] = [];
  let partLength = header.length;
  let latestMetadata = frame.subarray(0, 0);
  let partHasMetadata = false;

  const finishPart = (): void => {
    const part = Buffer.concat([header, ...envelopes]);
    part.writeUInt32LE(part.length, FrameLayout.length);
    part.writeUInt32LE(envelopes.length, FrameLayout.count);
    part.writeDoubleLE(sequence, FrameLayout.sequence);
    parts.push({ bytes: part, count: envelopes.length });
    if (isSequenced) sequence += envelopes.length;
    envelopes = [];
    partLength = header.length;
    partHasMetadata = false;
  };

  for (let offset = header.length; offset < frame.length;) {
    const original = frame.subarray(offset, offset + frame.readUInt32LE(offset + EnvelopeLayout.length));
    offset += original.length;
    const metadataLength = original.readUInt32LE(EnvelopeLayout.metadataLength);
    const reusesMetadata = isSequenced && original.readDoubleLE(EnvelopeLayout.id) === SAME_METADATA;
    if (metadataLength > 0) latestMetadata = original.subarray(getMetadataOffset(original)).subarray(0, metadataLength);
    const addedLength = original.length + (reusesMetadata && !partHasMetadata ? latestMetadata.length : 0);
    if (envelopes.length > 0 && partLength + addedLength > maxBytes) finishPart();
    const envelope = reusesMetadata && !partHasMetadata ? insertMetadata(original, latestMetadata) : original;
    partHasMetadata ||= reusesMetadata || metadataLength > 0;
    envelopes.push(envelope);
    partLength += envelope.length;
  }
  finishPart();
  return parts;
}
