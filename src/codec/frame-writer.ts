import { LazyPayload, type PayloadFormat } from '../common/lazy-payload.js';
import { describeValue } from '../common/validation.js';
import { EnvelopeLayout, FRAME_MAGIC, FRAME_VERSION, FrameLayout } from '../engine/kernels/frames.js';
import { ByteSink, copyBytes } from './byte-sink.js';
import type { EncodedValueSource } from './encoded-value-source.js';
import { BodyEncoding, type EnvelopeKind } from './envelope.js';
import { SerializationError } from './errors.js';
import { JsonValue } from './json-value.js';
import { prefersUtf16 } from './utf16-text.js';
import { appendValue } from './value-codec.js';

export const MAX_SOURCE_BYTES = 255;
const INITIAL_CAPACITY = 512;

export interface FrameSender {
  /** The node's id: at most `MAX_SOURCE_BYTES` of UTF-8. */
  readonly source: string;
  /** A random number that distinguishes this router from past and present routers with the same `source`. */
  readonly origin: number;
}

const PAYLOAD_ENCODINGS: Readonly<Record<PayloadFormat, BodyEncoding>> = { lwes: BodyEncoding.LwesRecord };

function appendBody(sink: ByteSink, value: unknown): BodyEncoding {
  if (typeof value === 'string' && !prefersUtf16(sink, value) && value.isWellFormed()) {
    sink.appendText(value);
    return BodyEncoding.Text;
  }
  if (value instanceof Buffer) {
    sink.append(value);
    return BodyEncoding.Bytes;
  }
  if (value instanceof LazyPayload) {
    sink.reserve(value.recordLength);
    sink.length = value.writeRecord(sink.bytes, sink.length);
    return PAYLOAD_ENCODINGS[value.payloadFormat];
  }
  if (value instanceof JsonValue) {
    sink.append(value.bytes as Buffer, value.start, value.end);
    return BodyEncoding.Json;
  }
  appendValue(sink, value);
  return BodyEncoding.Cbor;
}

/** Writes envelopes into frames, one frame at a time. */
export class FrameWriter implements EncodedValueSource {
  /** Envelopes in the frame being written. */
  count = 0;
  /** The size of a frame with no envelope. */
  readonly headerLength: number;
  private sink = new ByteSink(INITIAL_CAPACITY);
  /** The offset in `sink` of the envelope that `add` is writing, or 0. */
  private incompleteStart = 0;
  private lastStart = 0;
  private lastBodyLength = 0;

  /** A nonzero `stream` adds sequence numbers to the frames, so that a reader can count missed envelopes. */
  constructor(
    private readonly sender: FrameSender = { source: '', origin: 0 },
    private readonly stream = 0,
    /** The sequence number of the first envelope of the current frame. */
    public sequence = 0,
  ) {
    this.startFrame();
    this.headerLength = this.sink.length;
  }

  /** Returns a writer of frames that stay in this process, where copying text is cheaper than converting it. */
  static createForThread(): FrameWriter {
    const writer = new FrameWriter();
    writer.sink.allowsTextGrowth = true;
    return writer;
  }

  /** The most that the last envelope exceeds its size with UTF-8 text. A size limit should not count these bytes. */
  get textGrowthBytes(): number {
    return this.sink.textGrowthBytes;
  }

  get byteLength(): number {
    return this.sink.length;
  }

  /**
   * Appends a snapshot of `value` and returns the envelope's size in bytes. `time` and `id` are arbitrary numbers, and
   * `metadata` holds optional fields such as headers. If it throws, the frame is unchanged. A getter inside `value` may
   * use this writer, and the envelope then follows whatever the getter added.
   */
  add(kind: EnvelopeKind, address: string, time: number, id: number, value: unknown, metadata?: object): number {
    const sink = this.acquireSink();
    const start = sink.length;
    this.incompleteStart = start;
    sink.textGrowthBytes = 0;
    try {
      sink.reserve(EnvelopeLayout.size);
      sink.length += EnvelopeLayout.size;
      const addressLength = sink.appendText(address);
      if (addressLength !== address.length && !address.isWellFormed()) {
        throw new SerializationError(
          `The address ${describeValue(address)} has an unpaired surrogate, which UTF-8 cannot encode`,
        );
      }
      if (metadata !== undefined) appendValue(sink, metadata);
      const metadataLength = sink.length - start - EnvelopeLayout.size - addressLength;
      const bodyStart = sink.length;
      const encoding = appendBody(sink, value);
      this.lastBodyLength = sink.length - bodyStart;
      const { view } = sink;
      view.setUint32(start + EnvelopeLayout.length, sink.length - start, true);
      view.setUint32(start + EnvelopeLayout.addressLength, addressLength, true);
      view.setUint32(start + EnvelopeLayout.metadataLength, metadataLength, true);
      view.setUint8(start + EnvelopeLayout.kind, kind);
      view.setUint8(start + EnvelopeLayout.encoding, encoding);
      view.setFloat64(start + EnvelopeLayout.time, time, true);
      view.setFloat64(start + EnvelopeLayout.id, id, true);
    } catch (error) {
      sink.length = start;
      this.incompleteStart = 0;
      throw error;
    }
    this.incompleteStart = 0;
    if (sink === this.sink) this.lastStart = start;
    else this.moveEnvelope(sink, start);
    this.count++;
    return sink.length - start;
  }

  /** Call directly after `add`. */
  copyEncodedValue<Copy>(copy: (bytes: Buffer, start: number, end: number) => Copy): Copy | undefined {
    const { bytes, length } = this.sink;
    const isAvailable = this.count > 0 && bytes[this.lastStart + EnvelopeLayout.encoding] === BodyEncoding.Cbor;
    return isAvailable ? copy(bytes, length - this.lastBodyLength, length) : undefined;
  }

  /** Removes the envelope that `add` has just written. */
  undo(): void {
    this.sink.length = this.lastStart;
    this.count--;
  }

  /** Returns the frame and starts the next. A large frame takes over the sink's buffer; others use `allocate`. */
  take(allocate: (length: number) => Buffer = Buffer.allocUnsafe): Buffer {
    const { bytes, length } = this.acquireSink();
    if (this.endFrame() && length > bytes.length * 0.75) return bytes.subarray(0, length);
    const frame = allocate(length);
    copyBytes(bytes, 0, length, frame, 0);
    return frame;
  }

  /** As `take`, without the copy: the next `add` overwrites the frame. */
  borrow(): Buffer {
    const { bytes, length } = this.acquireSink();
    if (this.endFrame()) this.sink.spare = new WeakRef(bytes);
    return bytes.subarray(0, length);
  }

  /** Returns a sink that holds only complete envelopes. */
  private acquireSink(): ByteSink {
    if (this.incompleteStart !== 0) this.replaceSink();
    return this.sink;
  }

  /** Leaves the current sink to the `add` that a getter has interrupted. */
  private replaceSink(): void {
    const { bytes, allowsTextGrowth } = this.sink;
    this.sink = new ByteSink(INITIAL_CAPACITY);
    this.sink.allowsTextGrowth = allowsTextGrowth;
    this.sink.append(bytes, 0, this.incompleteStart);
    this.incompleteStart = 0;
  }

  /** Appends the envelope at `start` of a sink that has been replaced. */
  private moveEnvelope(source: ByteSink, start: number): void {
    this.lastStart = this.sink.length;
    this.sink.append(source.bytes, start, source.length);
    this.sink.textGrowthBytes = source.textGrowthBytes;
  }

  /** Completes the header. Returns whether the sink has released the frame's buffer. */
  private endFrame(): boolean {
    const { sink } = this;
    sink.view.setUint32(FrameLayout.length, sink.length, true);
    sink.view.setUint32(FrameLayout.count, this.count, true);
    sink.view.setFloat64(FrameLayout.sequence, this.sequence, true);
    if (this.stream !== 0) this.sequence += this.count;
    this.count = 0;
    const released = sink.shrink();
    if (released) this.startFrame();
    else sink.length = this.headerLength;
    return released;
  }

  private startFrame(): void {
    const { sink } = this;
    sink.length = FrameLayout.size;
    const sourceLength = sink.appendText(this.sender.source);
    sink.view.setUint16(FrameLayout.magic, FRAME_MAGIC, true);
    sink.view.setUint8(FrameLayout.version, FRAME_VERSION);
    sink.view.setUint8(FrameLayout.sourceLength, sourceLength);
    sink.view.setUint32(FrameLayout.stream, this.stream, true);
    sink.view.setFloat64(FrameLayout.origin, this.sender.origin, true);
  }
}
