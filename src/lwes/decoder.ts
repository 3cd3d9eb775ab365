// Decodes LWES events. This directory also contains the encoder, lazy views, ESF schemas and journals.

import { createObject, type ObjectFactory, ShapeCache } from '../common/object-shapes.js';
import { decodeText } from '../common/text.js';
import { type LwesKernel, ONE_BYTE_TEXT, TableField } from '../engine/kernels/lwes.js';
import { isLatin1Event, readUint16 } from '../engine/pure/lwes/values.js';
import { LatestEvent } from './latest-event.js';
import { type LwesEvent, type LwesValue, readValue } from './values.js';

const FIRST_ATTRIBUTE = TableField.ATTRIBUTES;
const FLAG = ONE_BYTE_TEXT;

/** Builds objects from a kernel's table. Each kernel has one decoder, and every read must go through `latest`. */
export class Decoder {
  readonly latest: LatestEvent;
  private readonly shapeCache = new ShapeCache();
  /** Starts with the keys of the event that had `keysSerial`. */
  private readonly keys: string[] = [];
  private keysSerial = -1;
  private factory: ObjectFactory | undefined = undefined;

  constructor(kernel: LwesKernel) {
    this.latest = new LatestEvent(kernel);
  }

  decode(bytes: Uint8Array, start: number, end: number): LwesEvent {
    const { latest } = this;
    latest.index(bytes, start, end);
    const { table, count, name } = latest;
    const values = new Array<LwesValue>(count);
    const latin1 = isLatin1Event(bytes, start, end);
    // Decoding the event once and slicing it is much faster than one call into Node for each one-byte string.
    let eventText: string | undefined;
    for (let index = 0; index < count; index++) {
      const entry = table[FIRST_ATTRIBUTE + 2 * index + 1];
      if (entry >= FLAG) {
        const textStart = entry - FLAG + 3;
        eventText ??= decodeText(bytes, start, end, true);
        values[index] = eventText.slice(textStart, textStart + readUint16(bytes, start + textStart - 2));
      } else {
        values[index] = readValue(bytes, start + entry + 1, bytes[start + entry], latin1);
      }
    }
    if (this.factory === undefined || this.keysSerial !== latest.keysSerial) this.updateKeys();
    return { name, attrs: (this.factory?.(values) ?? createObject(this.keys, values)) as LwesEvent['attrs'] };
  }

  private updateKeys(): void {
    const { keys } = this;
    const { table, texts, count, keysSerial } = this.latest;
    let hash = 0;
    for (let index = 0; index < count; index++) {
      const symbol = table[FIRST_ATTRIBUTE + 2 * index];
      keys[index] = texts[symbol];
      hash = (Math.imul(hash, 2053) + symbol) | 0;
    }
    this.keysSerial = keysSerial;
    this.factory = this.shapeCache.findFactory(keys, count, hash);
  }
}

const decoders = new WeakMap<LwesKernel, Decoder>();

const createDecoder = (kernel: LwesKernel): Decoder => new Decoder(kernel);

export const getDecoder = (kernel: LwesKernel): Decoder => decoders.getOrInsertComputed(kernel, createDecoder);
