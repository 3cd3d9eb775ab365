import { AsyncLocalStorage } from 'node:async_hooks';
import { EnvelopeKind } from '../../codec/envelope.js';
import { FrameReader } from '../../codec/frame-reader.js';
import type { Message } from '../../core/message.js';
import { readStreamMessage } from '../../core/stream-message.js';
import type { Engine } from '../../engine/engine.js';
import {
  DELIVERY_SLICE_MS,
  DeliveryField,
  type DeliveryMetadata,
  encodeOrigin,
  FIELD_COUNT,
  type RecordRun,
  RUNNING,
} from '../protocol/deliveries.js';
import type { ThreadRole } from '../protocol/envelopes.js';
import { NO_KEY } from '../protocol/limits.js';
import type { OutputWriter } from './output-writer.js';
import { isThenable, type MessageProcessor } from './runner.js';

/** A cursor over the messages of one delivery, with its progress. */
class Delivery {
  readonly id: number;
  readonly fields: Int32Array;
  readonly frame: Buffer;
  completedCount = 0;
  private readonly attempt: number;
  private readonly runs: RecordRun[];
  private runIndex = 0;
  private readInRunCount = 0;

  constructor(envelope: FrameReader, allFields: Int32Array) {
    const [slot, attempt, runs] = envelope.readMetadata() as DeliveryMetadata;
    this.id = envelope.id;
    this.fields = allFields.subarray(slot * FIELD_COUNT);
    this.frame = envelope.readValue() as Buffer;
    this.attempt = attempt;
    this.runs = runs;
  }

  /** `reader` has opened `frame`, and has a next envelope. */
  readMessage(reader: FrameReader): Message {
    const run = this.runs[this.runIndex];
    if (++this.readInRunCount === run[2]) {
      this.runIndex++;
      this.readInRunCount = 0;
    }
    reader.next();
    return readStreamMessage(reader, reader.address.text, run[0] + reader.id, run[1], this.attempt);
  }
}

const currentDelivery = new AsyncLocalStorage<Delivery>();

/** Identifies the call of a stream's handler from which this is called. Returns 0 outside one. */
export function getOrigin(): number {
  const delivery = currentDelivery.getStore();
  if (delivery === undefined || delivery.completedCount === delivery.fields[DeliveryField.StartedCount]) return 0;
  return encodeOrigin(delivery.id, delivery.completedCount);
}

/** Runs deliveries from a stream in a thread. It replies to each one that does not fail. */
export class DeliveryProcessor implements MessageProcessor<Delivery> {
  private readonly running = new Set<Delivery>();
  private readonly idleReaders: FrameReader[] = [];

  constructor(
    private readonly engine: Engine,
    private readonly role: ThreadRole,
    private readonly handler: (received: Message | Message[]) => unknown,
    private readonly output: OutputWriter,
  ) {
    output.onFlush = () => {
      for (const { fields, completedCount } of this.running) fields[DeliveryField.PostedCount] = completedCount;
    };
  }

  read(envelope: FrameReader): Delivery {
    return new Delivery(envelope, this.role.deliveryFields as Int32Array);
  }

  getKey(): number {
    return NO_KEY;
  }

  call(delivery: Delivery): Promise<void> | undefined {
    const { id, fields } = delivery;
    if (Atomics.compareExchange(fields, DeliveryField.State, id, RUNNING) !== id) return undefined;
    return currentDelivery.run(delivery, () => this.run(delivery));
  }

  private async run(delivery: Delivery): Promise<void> {
    const { output } = this;
    const reader = this.idleReaders.pop() ?? new FrameReader(this.engine);
    this.running.add(delivery);
    try {
      reader.open(delivery.frame);
      await (this.role.isBatched ? this.runBatch(delivery, reader) : this.runMessages(delivery, reader));
    } finally {
      this.idleReaders.push(reader);
      output.flush();
      delivery.fields[DeliveryField.PostedCount] = delivery.completedCount;
      this.running.delete(delivery);
    }
    output.add(EnvelopeKind.Reply, '', 0, delivery.id, undefined);
  }

  private async runBatch(delivery: Delivery, reader: FrameReader): Promise<void> {
    const { count } = reader;
    delivery.fields[DeliveryField.StartedCount] = count;
    const messages: Message[] = [];
    while (messages.length < count) messages.push(delivery.readMessage(reader));
    await this.handler(messages);
    delivery.completedCount = count;
  }

  private async runMessages(delivery: Delivery, reader: FrameReader): Promise<void> {
    const { handler, output } = this;
    const { fields } = delivery;
    const deadline = performance.now() + DELIVERY_SLICE_MS;
    do {
      fields[DeliveryField.StartedCount]++;
      const result = handler(delivery.readMessage(reader));
      if (isThenable(result)) await result;
      delivery.completedCount++;
      if (output.isEmpty) fields[DeliveryField.PostedCount] = delivery.completedCount;
    } while (
      delivery.completedCount < reader.count &&
      Atomics.load(fields, DeliveryField.State) === RUNNING &&
      !output.isCongested &&
      performance.now() < deadline
    );
  }
}
