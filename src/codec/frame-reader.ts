import { asBuffer } from '../common/bytes.js';
import type { Engine } from '../engine/engine.js';
import {
  EnvelopeLayout,
  FRAME_MAGIC,
  FRAME_VERSION,
  FrameLayout,
  NAME_SLOT_BYTES,
  NAME_SLOT_COUNT,
  NOT_A_FRAME,
  UNCACHED,
  UNSUPPORTED_VERSION,
} from '../engine/kernels/frames.js';
import { HEADER_BYTES } from '../engine/kernels/record.js';
import { getDecoder } from '../lwes/decoder.js';
import { createRecordView, EventView, hasReceipt } from '../lwes/view.js';
import { copyRange } from './byte-sink.js';
import type { EncodedValueSource } from './encoded-value-source.js';
import { BodyEncoding, type EnvelopeKind } from './envelope.js';
import { WireError } from './errors.js';
import { decodeValue } from './value-codec.js';

/** An address in the reader's cache. While it stays cached, reading it allocates no string and `memo` is kept. */
export interface CachedAddress<Memo> {
  readonly text: string;
  memo: Memo | undefined;
}

const SLAB_BYTES = 16 << 10;

export const isFrame = (bytes: Uint8Array): boolean => (bytes[0] | (bytes[1] << 8)) === FRAME_MAGIC;

function createFrameError(reason: number, frame: Buffer): WireError {
  if (reason === NOT_A_FRAME) return new WireError(`Invalid frame of ${frame.length} bytes: the header is missing`);
  if (reason !== UNSUPPORTED_VERSION)
    return new WireError(`Invalid frame: its length fields do not match the ${frame.length} bytes received`);
  return new WireError(`Unsupported frame version ${frame[FrameLayout.version]}: expected ${FRAME_VERSION}`);
}

function parseJsonBody(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new WireError(`Invalid envelope: its body of ${text.length} characters is not JSON`, { cause });
  }
}

/** A reusable cursor over the envelopes of a frame. It decodes a value only when `readValue` is called. */
export class FrameReader<Memo = unknown> implements EncodedValueSource {
  source = '';
  count = 0;
  address!: CachedAddress<Memo>;

  private frame: Buffer = Buffer.alloc(0);
  private slab: Buffer | undefined = undefined;
  private slabOffset = 0;
  private envelopeOffset = 0;
  private nextOffset = 0;
  private index = 0;
  private lastMetadataEnvelopeOffset = 0;
  private decodedMetadata: unknown = undefined;
  private readonly addressBytes = new Uint8Array(NAME_SLOT_COUNT * NAME_SLOT_BYTES);
  private readonly cachedAddresses = new Array<CachedAddress<Memo>>(NAME_SLOT_COUNT);
  private slots = new Int32Array(4096);
  private readonly addresses: CachedAddress<Memo>[] = [];

  /**
   * `ownsFrames` declares that the frames were written in this process for this reader only. A Buffer that fills most
   * of a frame is then not copied, and an LWES event is not validated again.
   */
  constructor(
    private readonly engine: Engine,
    private readonly ownsFrames = false,
  ) {}

  /** Throws a WireError unless `bytes` are exactly one frame. They must not change until the last envelope is read. */
  open(bytes: Uint8Array): void {
    const frame = asBuffer(bytes);
    const maxCount = Math.floor(frame.length / EnvelopeLayout.size);
    if (maxCount >= this.slots.length) this.slots = new Int32Array(maxCount + 1);
    this.index = this.count = this.lastMetadataEnvelopeOffset = 0;
    this.decodedMetadata = undefined;
    const count = this.engine.frames.split(frame, this.addressBytes, this.slots);
    if (count < 0) throw createFrameError(count, frame);
    this.frame = frame;
    this.slab = undefined;
    this.count = count;
    this.source = this.resolveAddress(this.slots[0], FrameLayout.size, frame[FrameLayout.sourceLength]).text;
    this.nextOffset = FrameLayout.size + frame[FrameLayout.sourceLength];
    // The kernel has updated `addressBytes` for the whole frame, so `cachedAddresses` must be updated now too.
    for (
      let index = 0, offset = this.nextOffset;
      index < count;
      index++, offset += this.readUint32(offset + EnvelopeLayout.length)
    ) {
      this.addresses[index] = this.resolveAddress(
        this.slots[index + 1],
        offset + EnvelopeLayout.size,
        this.readUint32(offset + EnvelopeLayout.addressLength),
      );
    }
  }

  get origin(): number {
    return this.frame.readDoubleLE(FrameLayout.origin);
  }

  get stream(): number {
    return this.readUint32(FrameLayout.stream);
  }

  /** The sequence number of the frame's first envelope in its stream. */
  get sequence(): number {
    return this.frame.readDoubleLE(FrameLayout.sequence);
  }

  next(): boolean {
    if (this.index === this.count) return false;
    this.address = this.addresses[this.index++];
    this.envelopeOffset = this.nextOffset;
    this.nextOffset += this.readUint32(this.envelopeOffset + EnvelopeLayout.length);
    if (this.hasMetadata) {
      this.lastMetadataEnvelopeOffset = this.envelopeOffset;
      this.decodedMetadata = undefined;
    }
    return true;
  }

  /** The byte offset of the current envelope in its frame. */
  get offset(): number {
    return this.envelopeOffset;
  }

  /** Moves to the envelope at `offset` of a frame that `open` has validated. `address` and `next` do not follow. */
  seek(frame: Buffer, offset: number): void {
    if (frame !== this.frame || offset < this.slabOffset) this.slab = undefined;
    this.frame = frame;
    this.envelopeOffset = this.lastMetadataEnvelopeOffset = offset;
    this.nextOffset = offset + this.readUint32(offset + EnvelopeLayout.length);
    this.decodedMetadata = undefined;
  }

  get kind(): EnvelopeKind {
    return this.frame[this.envelopeOffset + EnvelopeLayout.kind];
  }

  get time(): number {
    return this.frame.readDoubleLE(this.envelopeOffset + EnvelopeLayout.time);
  }

  get id(): number {
    return this.frame.readDoubleLE(this.envelopeOffset + EnvelopeLayout.id);
  }

  get hasMetadata(): boolean {
    return this.readUint32(this.envelopeOffset + EnvelopeLayout.metadataLength) !== 0;
  }

  readMetadata(): unknown {
    return this.hasMetadata ? this.readLatestMetadata() : undefined;
  }

  /** The metadata of the latest envelope that has any, the current one included. It is decoded once. */
  readLatestMetadata(): unknown {
    const offset = this.lastMetadataEnvelopeOffset;
    if (offset === 0) return undefined;
    const start = this.getMetadataOffset(offset);
    this.decodedMetadata ??= decodeValue(
      this.frame,
      start,
      start + this.readUint32(offset + EnvelopeLayout.metadataLength),
    );
    return this.decodedMetadata;
  }

  /** Copies from the frame unless `ownsFrames`. Throws if the body is corrupt; the next envelope stays readable. */
  readValue(): unknown {
    const { frame, encoding, bodyOffset: start, nextOffset: end } = this;
    if (encoding === BodyEncoding.Cbor) return decodeValue(frame, start, end);
    if (encoding === BodyEncoding.Text) return frame.toString('utf8', start, end);
    if (encoding === BodyEncoding.Json) return parseJsonBody(frame.toString('utf8', start, end));
    if (encoding > BodyEncoding.Json) throw new WireError(`Invalid envelope: unknown body encoding ${encoding}`);
    if (encoding === BodyEncoding.LwesRecord) return this.readView(start, end);
    if (this.ownsFrames && end - start > frame.length * 0.75) return frame.subarray(start, end);
    return copyRange(frame, start, end);
  }

  copyEncodedValue<Copy>(copy: (bytes: Buffer, start: number, end: number) => Copy): Copy | undefined {
    return this.encoding === BodyEncoding.Cbor ? copy(this.frame, this.bodyOffset, this.nextOffset) : undefined;
  }

  private get encoding(): BodyEncoding {
    return this.frame[this.envelopeOffset + EnvelopeLayout.encoding];
  }

  private get bodyOffset(): number {
    const offset = this.envelopeOffset;
    return this.getMetadataOffset(offset) + this.readUint32(offset + EnvelopeLayout.metadataLength);
  }

  /** Copies events one slab at a time, which is cheaper than singly, and a retained view keeps only its slab alive. */
  private readView(start: number, end: number): EventView {
    if (this.slab === undefined || end > this.slabOffset + this.slab.length) {
      const slabEnd = Math.min(Math.max(end, start + SLAB_BYTES), this.frame.length);
      this.slab = copyRange(this.frame, start, slabEnd);
      this.slabOffset = start;
    }
    const { engine, slab } = this;
    const from = start - this.slabOffset;
    const to = end - this.slabOffset;
    if (!this.ownsFrames) return createRecordView(engine, slab, from, to);
    return new EventView(getDecoder(engine.lwes), slab, from + HEADER_BYTES, to, hasReceipt(slab, from));
  }

  private getMetadataOffset(offset: number): number {
    return offset + EnvelopeLayout.size + this.readUint32(offset + EnvelopeLayout.addressLength);
  }

  private readUint32(offset: number): number {
    const { frame } = this;
    return (frame[offset] | (frame[offset + 1] << 8) | (frame[offset + 2] << 16) | (frame[offset + 3] << 24)) >>> 0;
  }

  private resolveAddress(slot: number, start: number, length: number): CachedAddress<Memo> {
    if (slot >= 0 && slot !== UNCACHED) return this.cachedAddresses[slot];
    const address = { text: this.frame.toString('utf8', start, start + length), memo: undefined };
    if (slot < 0) this.cachedAddresses[~slot] = address;
    return address;
  }
}
