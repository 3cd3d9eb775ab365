import { isTerminal } from '../../address/syntax.js';
import type { BatchListener } from '../../channels/lwes/event-dispatcher.js';
import { NameTable } from '../../channels/lwes/name-table.js';
import type { PublishCounts } from '../../channels/udp/publish-counts.js';
import { ArgumentError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import type { AdapterHost, AdapterProducer, AppendTarget, TopicPublisher } from '../../core/adapter-host.js';
import { ReportField } from '../../engine/kernels/lwes.js';
import { getRecordLength, HEADER_BYTES, readReceiptTime } from '../../engine/kernels/record.js';
import { type Decoder, getDecoder } from '../../lwes/decoder.js';
import { EventView, hasReceipt } from '../../lwes/view.js';

interface Destination {
  name: string;
  publisher: TopicPublisher | undefined;
}

/** Kept small, because a retained view keeps its whole slab alive. */
const SLAB_BYTES = 16 * 1024;

/** Publishes events as views. An event with no subscribers is not copied and allocates nothing. */
export class EventPublisher {
  private readonly counts = { attempts: 0, unwanted: 0, badNames: 0 };
  private readonly decoder: Decoder;
  private readonly producer: AdapterProducer;
  private readonly destinations = new NameTable((name) => this.createDestination(name));
  private slab: Buffer = Buffer.alloc(0);
  private slabOffset = 0;

  constructor(
    private readonly host: AdapterHost,
    private readonly prefix: string,
    private readonly forward: boolean,
    stream: AppendTarget | undefined,
  ) {
    this.decoder = getDecoder(host.engine.lwes);
    this.producer = host.createProducer('lwes', { stream, canWait: false, keepsLastValues: false });
  }

  getCounts(): PublishCounts {
    const { attempts, unwanted, badNames } = this.counts;
    const published = this.producer.publishedCount;
    return { published, rejected: attempts - published, unwanted, badNames };
  }

  close(): void {
    this.producer.close();
  }

  readonly onBatch: BatchListener = (batch, _length, report) => {
    const { destinations, counts } = this;
    const endIndex = destinations.beginReport(report);
    let hasCapacity = true;
    for (let index: number = ReportField.EVENTS; index < endIndex;) {
      const { publisher } = destinations.getValue(batch, report, index);
      if (publisher?.hasSubscribers) {
        const runEnd = this.findRunEnd(batch, report, index, endIndex);
        hasCapacity = this.publishRun(batch, report, index, runEnd) && hasCapacity;
        index = runEnd;
        continue;
      }
      if (publisher) counts.unwanted++;
      else counts.badNames++;
      index += 2;
    }
    return hasCapacity;
  };

  /**
   * Returns the end index of the adjacent events that have subscribers and fit in the slab, so that one copy moves
   * them.
   */
  private findRunEnd(batch: Buffer, report: Int32Array, startIndex: number, endIndex: number): number {
    const start = report[startIndex];
    let end = start + getRecordLength(batch, start);
    if (this.slabOffset + end - start > this.slab.length) {
      this.slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, end - start));
      this.slabOffset = 0;
    }
    const limit = start + this.slab.length - this.slabOffset;
    let index = startIndex + 2;
    for (; index < endIndex && report[index] === end; index += 2) {
      end += getRecordLength(batch, end);
      if (end > limit || !this.destinations.getValue(batch, report, index).publisher?.hasSubscribers) break;
    }
    return index;
  }

  private publishRun(batch: Buffer, report: Int32Array, startIndex: number, runEnd: number): boolean {
    const { slab, decoder } = this;
    const lastRecord = report[runEnd - 2];
    let offset = this.slabOffset;
    this.slabOffset += batch.copy(slab, offset, report[startIndex], lastRecord + getRecordLength(batch, lastRecord));
    let hasCapacity = true;
    for (let index = startIndex; index < runEnd; index += 2) {
      const { name, publisher } = this.destinations.getValue(batch, report, index);
      const end = offset + getRecordLength(slab, offset);
      const view = new EventView(decoder, slab, offset + HEADER_BYTES, end, hasReceipt(slab, offset), name);
      this.counts.attempts++;
      hasCapacity = (publisher as TopicPublisher).deliver(view, readReceiptTime(slab, offset)) && hasCapacity;
      offset = end;
    }
    return hasCapacity;
  }

  private createDestination(name: string): Destination {
    const path = name.replaceAll('::', '.');
    const topic = this.prefix === '' ? path : `${this.prefix}.${path}`;
    try {
      // With the wildcards of a terminal address, a sender could reach subscriptions to other topics.
      if (isTerminal(topic))
        throw new ArgumentError(`The event name ${describeValue(name)} forms a terminal address, not a topic`);
      return { name, publisher: this.producer.createTopicPublisher(topic, { forward: this.forward }) };
    } catch (error) {
      if (this.counts.badNames === 0) this.host.report(error);
      return { name, publisher: undefined };
    }
  }
}
