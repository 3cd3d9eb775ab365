import { asDataView } from '../../../common/bytes.js';
import { PackedText, writeInteger, writePackedText } from '../../../common/json-output.js';
import { LazyPayload } from '../../../common/lazy-payload.js';
import type { Message } from '../../../core/message.js';
import {
  createSizeError,
  formatFailedMessage,
  formatMessage,
  formatMetadata,
  MESSAGE_SYNTAX,
  serializeMessageValue,
} from '../../../core/message-json.js';
import { CharCode } from '../../../engine/kernels/json.js';
import { getMaxJsonBytes, type LwesKernel } from '../../../engine/kernels/lwes.js';
import { HEADER_BYTES, MAX_DATAGRAM_BYTES } from '../../../engine/kernels/record.js';

const MAX_RECORD_BYTES = HEADER_BYTES + MAX_DATAGRAM_BYTES;
/** The maximum total length of the topic, value text and metadata that are written directly. */
const MAX_TEXT_LENGTH = 64 << 10;
/** JSON escapes a UTF-16 code unit in at most 6 bytes. Only the pages that are written take memory. */
const BUFFER_BYTES = getMaxJsonBytes(MAX_RECORD_BYTES) + 6 * MAX_TEXT_LENGTH + 256;

const TOPIC = new PackedText(MESSAGE_SYNTAX.topic);
const VALUE = new PackedText(MESSAGE_SYNTAX.value);
const TIMESTAMP = new PackedText(MESSAGE_SYNTAX.timestamp);
const RETAINED = new PackedText(MESSAGE_SYNTAX.retained);
const LIVE = new PackedText(MESSAGE_SYNTAX.live);
const END = new PackedText(`${MESSAGE_SYNTAX.end},`);

/** Serializes one message at a time as UTF-8, in the format of `formatMessage`. An LWES view creates no string. */
export class ItemWriter {
  /** Whether the latest item has `error` in place of `value`. */
  isError = false;
  /** Holds the latest item, followed by a comma. */
  readonly buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  private readonly view = asDataView(this.buffer);
  private readonly record = Buffer.allocUnsafeSlow(MAX_RECORD_BYTES);

  constructor(
    private readonly kernel: LwesKernel,
    private readonly maxBytes: number,
    private readonly marksBigints: boolean,
  ) {}

  /** Returns the size of the item in `buffer` without its comma, or a buffer that contains only the item. */
  writeItem(message: Message): number | Buffer {
    try {
      const item = this.writeMessage(message);
      if ((typeof item === 'number' ? item : item.length) > this.maxBytes) throw createSizeError(this.maxBytes);
      this.isError = false;
      return item;
    } catch (error) {
      const item = Buffer.from(formatFailedMessage(message, error, this.maxBytes));
      this.isError = true;
      return item;
    }
  }

  private writeMessage(message: Message): number | Buffer {
    const { buffer, marksBigints } = this;
    const { topic, value, timestamp } = message;
    const metadata = formatMetadata(message);
    const freeLength = Number.isSafeInteger(timestamp) ? MAX_TEXT_LENGTH - topic.length - metadata.length : -1;
    if (value instanceof LazyPayload && value.payloadFormat === 'lwes' && freeLength >= 0) {
      value.writeRecord(this.record, 0);
      const end = this.kernel.writeJson(this.record, buffer, this.writeStart(topic), marksBigints);
      // If the view's bytes have been overwritten, `serializeMessageValue` throws the decoder's error.
      if (end >= 0) return this.writeEnd(end, message, metadata);
    }
    // This precedes every write to `buffer`, because a `toJSON` method may publish.
    const valueText = serializeMessageValue(message, this.maxBytes, marksBigints);
    if (valueText.length > this.maxBytes) throw createSizeError(this.maxBytes);
    if (valueText.length > freeLength)
      return Buffer.from(formatMessage(message, MESSAGE_SYNTAX.value + valueText, metadata));
    const offset = this.writeStart(topic);
    return this.writeEnd(offset + buffer.write(valueText, offset), message, metadata);
  }

  /** Returns the offset of the value. */
  private writeStart(topic: string): number {
    const { view } = this;
    return writePackedText(view, this.writeString(writePackedText(view, 0, TOPIC), topic), VALUE);
  }

  private writeString(offset: number, text: string): number {
    const { buffer } = this;
    buffer[offset] = CharCode.Quote;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code < 0x20 || code > 0x7e || code === CharCode.Quote || code === CharCode.Backslash)
        return offset + buffer.write(JSON.stringify(text), offset);
      buffer[offset + 1 + index] = code;
    }
    buffer[offset + 1 + text.length] = CharCode.Quote;
    return offset + text.length + 2;
  }

  private writeEnd(valueEnd: number, { timestamp, retained }: Message, metadata: string): number {
    const { buffer, view } = this;
    let offset = writeInteger(view, writePackedText(view, valueEnd, TIMESTAMP), timestamp);
    offset = writePackedText(view, offset, retained ? RETAINED : LIVE);
    if (metadata !== '') offset += buffer.write(metadata, offset);
    return writePackedText(view, offset, END) - 1;
  }
}
