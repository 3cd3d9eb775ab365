import type { BatchSink } from '../../channels/udp/channel.js';
import { MalformedReporter } from '../../channels/udp/malformed-reporter.js';
import { SenderReader } from '../../channels/udp/sender-address.js';
import type { AdapterHost } from '../../core/adapter-host.js';
import { getRecordLength, readReceiptTime } from '../../engine/kernels/record.js';
import { MessagePublisher } from './message-publisher.js';
import type { UdpOptions } from './options.js';
import { createCustomDecoder, createJsonDecoder, type RecordDecoder } from './record-decoders.js';

/** After a batch that takes longer, the next one is deferred, so that a slow decoder does not starve timers. */
const MAX_BATCH_MS = 2;
/** After this long, the rest of a batch is deferred too. */
const TIME_SLICE_MS = 5;

/** Decodes each datagram of a channel, and counts and reports those that are malformed. */
export class DatagramSink implements BatchSink {
  validCount = 0;
  malformedCount = 0;
  hasRemainder = false;
  /** The bound port, for error reports. */
  port = 0;
  readonly publisher: MessagePublisher;
  private readonly senders = new SenderReader();
  private readonly reporter: MalformedReporter;
  private readonly decodeRecord: RecordDecoder;
  /** The record that is being decoded, or that was decoded last. */
  private batch: Buffer = Buffer.alloc(0);
  private offset = 0;

  constructor(host: AdapterHost, options: UdpOptions) {
    const { decode = 'json', prefix = decode === 'json' ? 'udp' : '', topicField } = options;
    this.reporter = new MalformedReporter(host.report);
    this.publisher = new MessagePublisher(host, { ...options, prefix }, (error) => this.reportError(error));
    this.decodeRecord =
      decode === 'json'
        ? createJsonDecoder(this.publisher, host.createJsonReader(options.stream, topicField), topicField)
        : createCustomDecoder(this.publisher, this.senders, decode);
  }

  push(batch: Buffer, length: number): boolean {
    const { publisher } = this;
    const startTime = performance.now();
    let offset = this.hasRemainder ? this.offset + getRecordLength(batch, this.offset) : 0;
    let elapsedMs = 0;
    publisher.hasCapacity = true;
    this.batch = batch;
    while (offset < length && elapsedMs < TIME_SLICE_MS) {
      const end = offset + getRecordLength(batch, offset);
      this.offset = offset;
      publisher.timestamp = readReceiptTime(batch, offset);
      try {
        this.decodeRecord(batch, offset, end);
        this.validCount++;
      } catch (error) {
        this.malformedCount++;
        this.reportError(error);
      }
      offset = end;
      elapsedMs = performance.now() - startTime;
    }
    this.hasRemainder = offset < length;
    return publisher.hasCapacity && elapsedMs < MAX_BATCH_MS;
  }

  private reportError(error: unknown): void {
    this.reporter.report(this.port, this.senders.read(this.batch, this.offset), () => error);
  }
}
