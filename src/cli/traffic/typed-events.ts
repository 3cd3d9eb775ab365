import { EventDispatcher } from '../../channels/lwes/event-dispatcher.js';
import type { EventQueue } from '../../common/event-queue.js';
import { RECEIPT_KEYS } from '../../engine/kernels/lwes-types.js';
import { getRecordLength, HEADER_BYTES } from '../../engine/kernels/record.js';
import { defaultEngine } from '../../engine/load.js';
import { mapAttributes } from '../../lwes/attribute-search.js';
import { TYPE_NAMES } from '../../lwes/attribute-types.js';

/** The name's length byte and the attribute count. */
const EVENT_HEADER_BYTES = 3;

/** `JSON.stringify` would write -0 as 0. */
const keepNegativeZero = (_key: string, value: unknown): unknown => (Object.is(value, -0) ? JSON.rawJSON('-0') : value);

function addWireTypes(json: string, datagram: Buffer): string {
  const { name, attrs } = JSON.parse(json) as { name: string; attrs: Record<string, unknown> };
  for (const [key, typeOffset] of mapAttributes(datagram, datagram[0] + EVENT_HEADER_BYTES, datagram.length)) {
    const isReceipt = (RECEIPT_KEYS as readonly string[]).includes(key);
    if (Object.hasOwn(attrs, key) && !isReceipt)
      attrs[key] = { type: TYPE_NAMES.get(datagram[typeOffset]), value: attrs[key] };
  }
  return JSON.stringify({ name, attrs }, keepNegativeZero);
}

/** Formats events as JSON in which each attribute is `{ type, value }`, the form from which `emit` restores its type. */
export class TypedEventFormatter {
  readonly #dispatcher = new EventDispatcher(defaultEngine);
  readonly #queue: EventQueue;

  /** `requests` lists the attributes to print, by event name. */
  constructor(requests: Map<string, string[]>) {
    this.#queue = this.#dispatcher.openQueue({ requests, filters: [], format: 'lines' }, () => {});
  }

  /** One line for each of `records`, which must be valid events that `requests` selects. */
  formatRecords(records: Buffer): string[] {
    if (records.length === 0) return [];
    this.#dispatcher.pushAll(records);
    const { count, byteLength } = this.#queue;
    const buffer = Buffer.allocUnsafe(byteLength + 1);
    this.#queue.take(count, buffer, 0);
    let end = 0;
    return buffer
      .toString('utf8', 0, byteLength)
      .split('\n', count)
      .map((json) => {
        const start = end;
        end += getRecordLength(records, start);
        return addWireTypes(json, records.subarray(start + HEADER_BYTES, end));
      });
  }
}
