import { type InspectOptions, inspect } from 'node:util';
import { LazyPayload } from '../common/lazy-payload.js';
import type { Engine } from '../engine/engine.js';
import { RECEIPT_KEYS, Type } from '../engine/kernels/lwes-types.js';
import { ADDRESS_TYPE_OFFSET, getRecordLength, HEADER_BYTES, writeHeader } from '../engine/kernels/record.js';
import { readShortString } from '../engine/pure/lwes/text.js';
import { isLatin1Event, readUint16 } from '../engine/pure/lwes/values.js';
import { findAttribute, MISSING, mapAttributes, NOT_ASCII } from './attribute-search.js';
import { type Decoder, getDecoder } from './decoder.js';
import { MalformedEventError } from './errors.js';
import { type LwesEvent, type LwesValue, readReceiptValue, readValue, toJsonValue } from './values.js';

/** After linear searches have scanned up to this many attributes, building a map is faster. */
const MAX_SEARCH_STEPS = 4096;
const STRING = Type.STRING;

/** A valid event that decodes only what is read. */
export class EventView extends LazyPayload {
  readonly #decoder: Decoder;
  #source: Uint8Array;
  #start: number;
  #end: number;
  /** True if a record header with receipt attributes precedes `#start`. */
  readonly #hasReceipt: boolean;
  /** While this equals `latest.serial`, the kernel's table contains the offsets of this event's attributes. */
  readonly #serial: number;
  #name: string | undefined;
  #search: number | Map<string, number> = 0;

  /** Views come from `lwes.view` and `lwes.listen`, which have validated the bytes. */
  constructor(
    decoder: Decoder,
    source: Uint8Array,
    start: number,
    end: number,
    received: boolean,
    name?: string,
    serial = -1,
  ) {
    super();
    this.#decoder = decoder;
    this.#serial = serial;
    this.#source = source;
    this.#start = start;
    this.#end = end;
    this.#hasReceipt = received;
    this.#name = name;
  }

  get payloadFormat(): 'lwes' {
    return 'lwes';
  }

  compact(): number {
    const { recordLength } = this;
    const storeBytes = this.#source.buffer.byteLength;
    if (storeBytes <= recordLength * 2) return storeBytes;
    const record = Buffer.allocUnsafeSlow(recordLength);
    this.writeRecord(record, 0);
    this.#source = record;
    this.#start = HEADER_BYTES;
    this.#end = recordLength;
    // A map of attributes holds offsets into the previous source.
    this.#search = 0;
    return recordLength;
  }

  clone(): EventView {
    const record = Buffer.allocUnsafe(this.recordLength);
    this.writeRecord(record, 0);
    return new EventView(this.#decoder, record, HEADER_BYTES, record.length, this.#hasReceipt, this.#name);
  }

  get name(): string {
    this.#name ??= readShortString(this.#source, this.#start);
    return this.#name;
  }

  /** The datagram as it was sent, without the receipt attributes. It is not a copy. */
  get bytes(): Buffer {
    return Buffer.from(this.#source.buffer, this.#source.byteOffset + this.#start, this.#end - this.#start);
  }

  get(key: string): LwesValue | undefined {
    const receipt = this.#readReceipt(key);
    if (receipt !== undefined) return receipt;
    const offset = this.#find(key);
    if (offset === MISSING) return undefined;
    const source = this.#source;
    const type = source[offset];
    return readValue(source, offset + 1, type, type >= STRING && isLatin1Event(source, this.#start, this.#end));
  }

  has(key: string): boolean {
    return this.#readReceipt(key) !== undefined || this.#find(key) !== MISSING;
  }

  /** Returns the keys in wire order, followed by the receipt attributes. */
  keys(): string[] {
    const keys = this.#getOffsets().keys();
    return this.#hasReceipt ? [...new Set([...keys, ...RECEIPT_KEYS])] : [...keys];
  }

  toObject(): LwesEvent {
    const event = this.#decoder.decode(this.#source, this.#start, this.#end);
    if (this.#hasReceipt) for (const key of RECEIPT_KEYS) event.attrs[key] = this.#readReceipt(key) as LwesValue;
    return event;
  }

  /** Integers beyond 2^53 and non-finite numbers become strings, and byte arrays become arrays of numbers. */
  toJSON(): { name: string; attrs: Record<string, unknown> } {
    const event: { name: string; attrs: Record<string, unknown> } = this.toObject();
    for (const key in event.attrs) event.attrs[key] = toJsonValue(event.attrs[key] as LwesValue);
    return event;
  }

  /** The size of `toRecord()`. */
  get recordLength(): number {
    return HEADER_BYTES + this.#end - this.#start;
  }

  /** Writes a record header and the datagram at `offset`, and returns the end offset. */
  writeRecord(target: Buffer, offset: number): number {
    const source = this.#source;
    const from = this.#hasReceipt ? this.#start - HEADER_BYTES : this.#start;
    const end = offset + this.recordLength;
    if (!this.#hasReceipt) writeHeader(target, offset, this.#end - from);
    const length = this.#end - from;
    const bytes = length === source.length ? source : new Uint8Array(source.buffer, source.byteOffset + from, length);
    target.set(bytes, end - length);
    return end;
  }

  [inspect.custom](_depth: number, options: InspectOptions): string {
    return `EventView ${inspect(this.toObject(), options)}`;
  }

  #readReceipt(key: string): LwesValue | undefined {
    return this.#hasReceipt ? readReceiptValue(this.#source, this.#start - HEADER_BYTES, key) : undefined;
  }

  /** Returns the offset of the type byte of `key`, or MISSING. */
  #find(key: string): number {
    const search = this.#search;
    if (typeof search === 'number' && search < MAX_SEARCH_STEPS) {
      const { latest } = this.#decoder;
      if (latest.serial === this.#serial) {
        this.#search = search + latest.count;
        return latest.find(key, this.#start);
      }
      const source = this.#source;
      const first = this.#start + source[this.#start] + 3;
      this.#search = search + readUint16(source, first - 2);
      const offset = findAttribute(source, first, this.#end, key);
      if (offset !== NOT_ASCII) return offset;
    }
    return this.#getOffsets().get(key) ?? MISSING;
  }

  #getOffsets(): Map<string, number> {
    if (typeof this.#search === 'number') {
      this.#search = mapAttributes(this.#source, this.#start + this.#source[this.#start] + 3, this.#end);
    }
    return this.#search;
  }
}

export function createView(
  decoder: Decoder,
  bytes: Uint8Array,
  start: number,
  end: number,
  received: boolean,
): EventView {
  const { latest } = decoder;
  latest.validate(bytes, start, end);
  return new EventView(decoder, bytes, start, end, received, latest.name, latest.serial);
}

export const hasReceipt = (bytes: Uint8Array, record: number): boolean => bytes[record + ADDRESS_TYPE_OFFSET] !== 0;

/** Validates the record at `offset`, which must end by `limit`, and borrows `bytes`. */
export function createRecordView(engine: Engine, bytes: Uint8Array, offset = 0, limit = bytes.length): EventView {
  const end = offset + getRecordLength(bytes, offset);
  if (end > limit) throw new MalformedEventError('its record is truncated', 0);
  return createView(getDecoder(engine.lwes), bytes, offset + HEADER_BYTES, end, hasReceipt(bytes, offset));
}
