import { SharedPayload } from '../../../common/shared-payload.js';
import type { Message } from '../../../core/message.js';
import { CharCode } from '../../../engine/kernels/json.js';
import type { LwesKernel } from '../../../engine/kernels/lwes.js';
import type { GatewayBackpressure } from '../client-backpressure.js';
import type { GatewayMemory } from '../memory.js';
import type { EventLog } from './event-log.js';
import { ItemWriter } from './item-writer.js';

/** From this size, an item is stored once for all logs, and not copied for each. */
const MIN_PAYLOAD_BYTES = 64 << 10;

/** One element of a batch's `data`. It is valid until the next message is serialized. */
export class Item {
  /** The message that it was written from, until the next event loop iteration. */
  message: Message | undefined = undefined;
  byteCount = 0;
  payload: SharedPayload | undefined = undefined;

  constructor(readonly writer: ItemWriter) {}

  /** Whether it has `error` in place of `value`. */
  get isError(): boolean {
    return this.writer.isError;
  }

  appendTo(log: EventLog): void {
    if (this.payload) log.appendPayload(this.payload);
    else log.append(this.writer.buffer, this.byteCount + 1);
  }
}

/** Serializes each message once in each format, for all the logs that it is appended to. */
export class ItemSerializer {
  /** The newest queued payload of each topic, so that clients that replay the same value share it. */
  private readonly payloads = new Map<string, SharedPayload>();
  /** The latest item without and with marked bigints. */
  private readonly items: (Item | undefined)[] = [undefined, undefined];
  private isResetScheduled = false;

  constructor(
    private readonly kernel: LwesKernel,
    private readonly memory: GatewayMemory,
    private readonly backpressure: GatewayBackpressure,
  ) {}

  /** Each publish has its own `message`, which is the cache key. */
  getItem(message: Message, marksBigints: boolean): Item {
    const { items } = this;
    const index = marksBigints ? 1 : 0;
    items[index] ??= new Item(new ItemWriter(this.kernel, this.memory.maxItemBytes, marksBigints));
    const item = items[index];
    if (item.message === message) return item;
    this.writeItem(item, message);
    if (!message.retained && items[1 - index]?.message !== message) this.backpressure.addPublishedBytes(item.byteCount);
    if (!this.isResetScheduled) setImmediate(this.resetItems);
    this.isResetScheduled = true;
    return item;
  }

  private readonly resetItems = (): void => {
    this.isResetScheduled = false;
    for (const item of this.items) {
      if (item) item.message = item.payload = undefined;
    }
  };

  private writeItem(item: Item, message: Message): void {
    const { buffer } = item.writer;
    const json = item.writer.writeItem(message);
    const isInBuffer = typeof json === 'number';
    const byteCount = isInBuffer ? json : json.length;
    item.message = message;
    item.byteCount = byteCount;
    item.payload = undefined;
    if (byteCount >= MIN_PAYLOAD_BYTES)
      item.payload = this.getPayload(message.topic, isInBuffer ? Buffer.copyBytesFrom(buffer, 0, byteCount) : json);
    else if (!isInBuffer) buffer[json.copy(buffer)] = CharCode.Comma;
  }

  private getPayload(topic: string, data: Buffer): SharedPayload {
    const { payloads } = this;
    const queued = payloads.get(topic);
    if (queued?.data.equals(data)) return queued;
    const payload: SharedPayload = new SharedPayload(data, this.memory.budget, (isRetained) => {
      if (isRetained) payloads.set(topic, payload);
      else if (payloads.get(topic) === payload) payloads.delete(topic);
    });
    return payload;
  }
}
