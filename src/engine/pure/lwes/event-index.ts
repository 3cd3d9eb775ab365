import { DecodeFailure } from '../../kernels/lwes.js';
import { FIXED_SIZES, RECEIPT_KEYS, Type } from '../../kernels/lwes-types.js';
import { ADDRESS_OFFSET, ADDRESS_TYPE_OFFSET, PORT_OFFSET, TIME_OFFSET } from '../../kernels/record.js';
import { type LwesSymbol, SymbolTable } from './symbols.js';
import { findValueEnd, isLatin1Event, readUint16 } from './values.js';

/** V8 constant-folds module-local bindings in a loop, but not imported ones. */
const SIZES = FIXED_SIZES;

/**
 * Some listeners append the receipt attributes without including them in the attribute count. Each of `TRAILER_PARTS`
 * is the offset and the prefix (key and type) of one such attribute.
 */
const TRAILER_BYTES = 49;
const TRAILER_PARTS: [number, Buffer][] = [
  [0, Buffer.from('\x0bReceiptTime\x07')],
  [21, Buffer.from('\x08SenderIP\x06')],
  [35, Buffer.from('\x0aSenderPort\x01')],
];

function isTrailer(bytes: Uint8Array, offset: number, end: number): boolean {
  return (
    end - offset === TRAILER_BYTES &&
    TRAILER_PARTS.every(([partOffset, part]) => part.every((byte, i) => bytes[offset + partOffset + i] === byte))
  );
}

/** Validates one event at a time, and records the location of each attribute. */
export class EventIndex {
  readonly symbols = new SymbolTable();
  name = this.symbols.internText(RECEIPT_KEYS[0]);
  isLatin1 = false;
  count = 0;
  errorOffset = 0;
  readonly keys: LwesSymbol[] = [];
  readonly types: number[] = [];
  /** Offsets into the `bytes` passed to `read`. */
  readonly valueOffsets: number[] = [];
  private eventSequence = 0;
  private receiptKeys: LwesSymbol[] = [];
  private receiptEpoch = 0;

  /** Returns the attribute count, or a `DecodeFailure`. */
  read(bytes: Uint8Array, start: number, end: number): number {
    this.errorOffset = 0;
    if (start === end || start + bytes[start] + 3 > end) return DecodeFailure.TRUNCATED;
    const { symbols, keys, types, valueOffsets } = this;
    const eventSequence = ++this.eventSequence;
    let previousKey = symbols.internBytes(bytes, start);
    this.name = previousKey;
    let offset = start + bytes[start] + 3;
    let count = readUint16(bytes, offset - 2);
    for (let position = 0; ; position++) {
      this.errorOffset = offset - start;
      if (position === count) {
        if (offset === end) break;
        if (!isTrailer(bytes, offset, end)) return DecodeFailure.TRAILING_BYTES;
        count += TRAILER_PARTS.length;
      }
      if (offset === end || offset + bytes[offset] + 2 > end) return DecodeFailure.TRUNCATED;
      const valueOffset = offset + bytes[offset] + 2;
      const type = bytes[valueOffset - 1];
      const nextOffset = SIZES[type] > 0 ? valueOffset + SIZES[type] : findValueEnd(bytes, valueOffset, end, type);
      if (nextOffset < 0) return nextOffset;
      if (nextOffset > end) return DecodeFailure.TRUNCATED;
      let key = previousKey.successor;
      if (!key.matchesBytes(bytes, offset)) {
        key = symbols.internBytes(bytes, offset);
        previousKey.successor = key;
      }
      if (key.lastEventSequence === eventSequence) return DecodeFailure.DUPLICATE_KEY;
      key.lastEventSequence = eventSequence;
      key.position = position;
      keys[position] = key;
      types[position] = type;
      valueOffsets[position] = valueOffset;
      previousKey = key;
      offset = nextOffset;
    }
    this.count = count;
    this.isLatin1 = isLatin1Event(bytes, start, end);
    return count;
  }

  /** Returns the position of `key` in the most recently read event, or -1. */
  findAttribute(key: LwesSymbol): number {
    return key.lastEventSequence === this.eventSequence ? key.position : -1;
  }

  /** Adds the receipt attributes in the record header to the most recently read event. */
  addReceipt(batch: Uint8Array, recordOffset: number): void {
    const addressType = batch[recordOffset + ADDRESS_TYPE_OFFSET];
    if (addressType === 0) return;
    if (this.receiptEpoch !== this.symbols.epoch) {
      this.receiptKeys = RECEIPT_KEYS.map((key) => this.symbols.internText(key));
      this.receiptEpoch = this.symbols.epoch;
    }
    this.setAttribute(this.receiptKeys[0], Type.INT64, recordOffset + TIME_OFFSET);
    this.setAttribute(
      this.receiptKeys[1],
      addressType === Type.IPV6 ? Type.IPV6 : Type.IP_ADDR,
      recordOffset + ADDRESS_OFFSET,
    );
    this.setAttribute(this.receiptKeys[2], Type.UINT16, recordOffset + PORT_OFFSET);
  }

  private setAttribute(key: LwesSymbol, type: number, valueOffset: number): void {
    if (key.lastEventSequence !== this.eventSequence) {
      key.lastEventSequence = this.eventSequence;
      key.position = this.count++;
    }
    this.keys[key.position] = key;
    this.types[key.position] = type;
    this.valueOffsets[key.position] = valueOffset;
  }
}
