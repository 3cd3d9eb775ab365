// Writes Vyra envelopes as CBOR. It validates and writes in one pass, about twice as fast as validation plus cbor-x.
import { describeValue } from '../../common/validation.js';
import { ByteSink } from '../byte-sink.js';
import {
  amendHead,
  appendBytes,
  appendHead,
  appendNumber,
  appendText,
  appendWideInteger,
  Major,
  Simple,
} from '../cbor-items.js';
import { addPathKey, checkDepth, isPlainObject, Rejection, rejectValue, toSerializationError } from '../value-walk.js';
import { BigintRecorder } from './bigints.js';
import type { Envelope } from './envelope.js';
import { UUID_BYTES, writeUuid } from './uuid.js';

export const BIGNUM_TAG = 2;
export const NEGATIVE_BIGNUM_TAG = 3;
const FIELD_COUNT = 9;
const CACHED_FIELD_COUNT = 12;
const SUPPORTED_TYPES =
  "the 'cbor' serializer supports null, booleans, numbers, bigints, strings, Buffers, arrays and plain objects";

class EnvelopeWriter {
  private readonly sink = new ByteSink(4096);
  private readonly cachedFields: ({ key: string; value: unknown; bytes: Buffer } | undefined)[] = [];
  private cacheIndex = 0;
  private bigints = new BigintRecorder();

  write(envelope: Envelope): Buffer {
    const { sink } = this;
    sink.length = this.cacheIndex = 0;
    appendHead(sink, Major.Map, FIELD_COUNT);
    this.writeId('messageId', envelope.messageId);
    this.writeId('correlationId', envelope.correlationId);
    this.writeCachedField('source', envelope.source);
    this.writeCachedField('kind', envelope.kind);
    this.writeField('destination', envelope.destination);
    this.writeCachedField('messageType', envelope.messageType);
    this.writeCachedField('timestamp', envelope.timestamp);
    this.bigints = new BigintRecorder();
    this.writeField('payload', envelope.payload, 'value');
    const headers = this.bigints.addHeader(envelope.headers);
    const names = Object.keys(headers);
    this.writeString('headers');
    appendHead(sink, Major.Map, names.length);
    for (const name of names) this.writeCachedField(name, headers[name]);
    const bytes = sink.copy();
    sink.shrink();
    return bytes;
  }

  private writeId(key: string, uuid: string | null): void {
    const { sink } = this;
    this.writeString(key);
    if (uuid === null) sink.appendByte(Simple.Null);
    else {
      appendHead(sink, Major.Bytes, UUID_BYTES);
      sink.reserve(UUID_BYTES);
      writeUuid(uuid, sink.bytes, sink.length);
      sink.length += UUID_BYTES;
    }
  }

  /** Copies the bytes from the previous envelope if the field is unchanged, which saves a quarter on a small event. */
  private writeCachedField(key: string, value: string | number): void {
    const index = this.cacheIndex++ % CACHED_FIELD_COUNT;
    const cached = this.cachedFields[index];
    if (cached?.key === key && cached.value === value) this.sink.append(cached.bytes);
    else {
      const start = this.sink.length;
      this.writeField(key, value);
      this.cachedFields[index] = { key, value, bytes: this.sink.copy(start) };
    }
  }

  /** `subject` is the field's name in an error message. */
  private writeField(key: string, value: unknown, subject?: string): void {
    this.writeString(key);
    try {
      this.writeValue(value, 0);
    } catch (error) {
      throw toSerializationError(error, SUPPORTED_TYPES, subject ?? `The envelope field ${describeValue(key)}`);
    }
  }

  private writeValue(value: unknown, depth: number): void {
    const { sink } = this;
    if (typeof value === 'string') this.writeString(value);
    else if (typeof value === 'number') this.writeNumber(value);
    else if (typeof value === 'boolean') sink.appendByte(value ? Simple.True : Simple.False);
    else if (value === null) sink.appendByte(Simple.Null);
    else if (typeof value === 'bigint') {
      this.writeInteger(value);
      this.bigints.recordBigint(value);
    } else if (typeof value !== 'object') rejectValue(value);
    else if (Array.isArray(value)) this.writeArray(value, depth + 1);
    else if (isPlainObject(value)) this.writeObject(value, depth + 1);
    else if (value instanceof Buffer) appendBytes(sink, value);
    else rejectValue(value);
  }

  private writeString(text: string): void {
    if (!appendText(this.sink, text) && !text.isWellFormed()) throw new Rejection('has an unpaired surrogate');
  }

  /** A safe integer of more than 32 bits stays an integer, as Java's `long` requires. */
  private writeNumber(number: number): void {
    if (Object.is(number, -0)) rejectValue(number);
    if ((number | 0) !== number && Number.isSafeInteger(number)) this.writeInteger(BigInt(number));
    else appendNumber(this.sink, number);
    this.bigints.numberCount++;
  }

  private writeInteger(integer: bigint): void {
    if (appendWideInteger(this.sink, integer)) return;
    const hex = (integer < 0n ? -1n - integer : integer).toString(16);
    appendHead(this.sink, Major.Tag, integer < 0n ? NEGATIVE_BIGNUM_TAG : BIGNUM_TAG);
    appendBytes(this.sink, Buffer.from(hex.length % 2 === 0 ? hex : `0${hex}`, 'hex'));
  }

  private writeArray(array: unknown[], depth: number): void {
    checkDepth(depth);
    const { length } = array;
    appendHead(this.sink, Major.Array, length);
    let index = 0;
    try {
      for (; index < length; index++) this.writeValue(array[index], depth);
    } catch (error) {
      throw addPathKey(index, error);
    }
  }

  private writeObject(object: Record<string, unknown>, depth: number): void {
    checkDepth(depth);
    const start = this.sink.length;
    appendHead(this.sink, Major.Map, 0);
    let count = 0;
    for (const key in object) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: inside for-in, V8 optimizes this form away.
      if (!Object.prototype.hasOwnProperty.call(object, key)) continue;
      try {
        this.writeString(key);
        this.writeValue(object[key], depth);
      } catch (error) {
        throw addPathKey(key, error);
      }
      count++;
    }
    amendHead(this.sink, start, Major.Map, 0, count);
  }
}

let idleWriter: EnvelopeWriter | undefined;

/** Throws a SerializationError for an envelope that CBOR would change. */
export function encodeCborEnvelope(envelope: Envelope): Buffer {
  // A getter inside the payload may encode another envelope, so the writer is taken out while in use.
  const writer = idleWriter ?? new EnvelopeWriter();
  idleWriter = undefined;
  const bytes = writer.write(envelope);
  idleWriter = writer;
  return bytes;
}
