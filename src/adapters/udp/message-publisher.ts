import { appendSegments, getTopicField } from '../../address/source-topics.js';
import type { DestinationOptions } from '../../channels/udp/destination-options.js';
import type { PublishCounts } from '../../channels/udp/publish-counts.js';
import type { JsonValue } from '../../codec/json-value.js';
import type { AdapterHost, AdapterProducer, TopicPublisher } from '../../core/adapter-host.js';

/** Publishes and counts decoded messages. No method throws. */
export class MessagePublisher {
  /** The receipt time of the current datagram, in Unix microseconds. */
  timestamp = 0;
  /** Cleared when a message meets backpressure. */
  hasCapacity = true;
  private attemptCount = 0;
  private unmatchedCount = 0;
  private badNameCount = 0;
  private readonly producer: AdapterProducer;
  private readonly prefix: string;
  private readonly forward: boolean;
  private readonly prefixPublisher: TopicPublisher | undefined;

  constructor(
    host: AdapterHost,
    { prefix = '', forward = false, stream }: DestinationOptions,
    private readonly onBadName: (error: unknown) => void,
  ) {
    this.producer = host.createProducer('udp', { stream, canWait: false, keepsLastValues: false });
    this.prefix = prefix;
    this.forward = forward;
    this.prefixPublisher = prefix ? this.producer.createTopicPublisher(prefix, { forward }) : undefined;
  }

  /** Publishes on the prefix followed by `topic`. */
  publish(topic: unknown, value: unknown): void {
    let publisher: TopicPublisher;
    try {
      publisher = this.getPublisher(topic, 'A decoded topic');
    } catch (error) {
      this.countBadName(error);
      return;
    }
    if (this.countAttempt(publisher) && !publisher.deliver(value, this.timestamp)) this.hasCapacity = false;
  }

  /** Publishes on the prefix, followed by the value's `topicField`. Without a field, the prefix must not be empty. */
  publishJson(source: JsonValue, topicField: string | undefined): void {
    let publisher = this.prefixPublisher as TopicPublisher;
    try {
      if (topicField !== undefined) publisher = this.getPublisher(getTopicField(source.fields, topicField), topicField);
    } catch (error) {
      this.countBadName(error);
      return;
    }
    if (this.countAttempt(publisher) && !publisher.deliverJson(source, this.timestamp)) this.hasCapacity = false;
  }

  getCounts(): PublishCounts {
    const published = this.producer.publishedCount;
    const rejected = this.attemptCount - published;
    return { published, rejected, unwanted: this.unmatchedCount, badNames: this.badNameCount };
  }

  close(): void {
    this.producer.close();
  }

  /** `name` identifies `suffix` in an error. */
  private getPublisher(suffix: unknown, name: string): TopicPublisher {
    return this.producer.getTransientPublisher(appendSegments(this.prefix, suffix, name), this.forward);
  }

  /** Counts one message, and returns whether it must be delivered. */
  private countAttempt({ hasSubscribers }: TopicPublisher): boolean {
    if (hasSubscribers) this.attemptCount++;
    else this.unmatchedCount++;
    return hasSubscribers;
  }

  private countBadName(error: unknown): void {
    this.badNameCount++;
    this.onBadName(error);
  }
}
