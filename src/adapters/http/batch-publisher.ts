import { noop } from '../../common/deferred.js';
import { getErrorCode, HotrailError } from '../../common/errors.js';
import { WaitGroup } from '../../common/wait-group.js';
import type { AdapterHost, AdapterProducer } from '../../core/adapter-host.js';
import { completesWithin } from '../../core/adapter-host.js';
import { timestamp } from '../../core/message.js';
import type { Batch } from './batch-parser.js';
import { createUnavailableError, HttpRequestError } from './errors.js';
import type { SourceSettings } from './options.js';
import type { HttpStats } from './stats.js';

export interface PublishResult {
  /** How many of the first values were accepted. */
  readonly acceptedCount: number;
  /** Why they are not confirmed, or why the others were not accepted. */
  readonly error?: HttpRequestError;
}

/** A batch and the progress of its publication. */
interface Publication {
  /** Undefined once no value remains to be published. */
  batch: Batch | undefined;
  publishedCount: number;
  /** The batch's length, or `publishedCount` once `publish` has thrown. */
  acceptedCount: number;
  error: unknown;
}

/**
 * Publishes batches with backpressure. A batch is accepted whole or not at all: if `publish` returns false partway, the
 * rest follows as capacity returns, and no other batch is accepted until then.
 */
export class BatchPublisher {
  /** Batches that are partly published. */
  private readonly unfinishedBatches = new WaitGroup();
  /** Waits for capacity, and confirmations that have timed out. */
  private blockingCount = 0;
  private readonly producer: AdapterProducer;
  private readonly host: AdapterHost;
  private readonly settings: SourceSettings;
  private readonly stats: HttpStats;

  constructor(host: AdapterHost, settings: SourceSettings, stats: HttpStats) {
    this.producer = host.createProducer('http', { stream: settings.stream });
    this.host = host;
    this.settings = settings;
    this.stats = stats;
  }

  checkCapacity(): void {
    if (this.blockingCount === 0) return;
    throw new HttpRequestError('capacity', 'A subscriber, the stream or the broker has no capacity');
  }

  /** Resolves when the values are published and, with a stream, durable, or at `flushTimeout`. Never rejects. */
  publish(batch: Batch): PublishResult | Promise<PublishResult> {
    const publication = { batch, publishedCount: 0, acceptedCount: batch.values.length, error: undefined };
    const published = this.publishRemaining(publication) ? undefined : this.publishWithBackpressure(publication);
    const confirmed = published ? published.then(() => this.confirm(publication)) : this.confirm(publication);
    return confirmed ? this.waitForResult(publication, confirmed) : getResult(publication);
  }

  async close(): Promise<void> {
    await this.unfinishedBatches.waitForIdle();
    this.producer.close();
  }

  private confirm({ error }: Publication): Promise<unknown> | undefined {
    const { stream } = this.settings;
    return stream === undefined || error !== undefined ? undefined : this.host.waitUntilDurable(stream);
  }

  /** Returns false if it stopped because of backpressure. */
  private publishRemaining(publication: Publication): boolean {
    const { producer, stats } = this;
    const { topics, values } = publication.batch as Batch;
    let index = publication.publishedCount;
    let hasCapacity = true;
    const timestampMicros = timestamp();
    try {
      for (; hasCapacity && index < values.length; index++)
        hasCapacity = producer.publishJson(topics[index], values[index], timestampMicros);
    } catch (error) {
      if (index > 0) stats.abandoned += values.length - index;
      publication.acceptedCount = index;
      publication.error = error;
    }
    stats.published += index - publication.publishedCount;
    publication.publishedCount = index;
    if (index === publication.acceptedCount) publication.batch = undefined;
    return hasCapacity;
  }

  /** Resolves when the last value is published. Other batches stay blocked until there is capacity after that. */
  private async publishWithBackpressure(publication: Publication): Promise<void> {
    this.blockingCount++;
    this.unfinishedBatches.add(1);
    let hasCapacity = false;
    while (publication.batch !== undefined) {
      await this.waitForCapacity();
      hasCapacity = this.publishRemaining(publication);
    }
    if (!hasCapacity) this.blockUntil(this.waitForCapacity());
    this.unfinishedBatches.add(-1);
    this.blockingCount--;
  }

  /** The component whose flush fails reports that itself, and `publish` throws if the failure persists. */
  private waitForCapacity(): Promise<void> {
    return this.producer.flush({ timeout: Infinity }).catch(noop);
  }

  private blockUntil(promise: Promise<unknown>): void {
    this.blockingCount++;
    void promise.catch(noop).then(() => this.blockingCount--);
  }

  private async waitForResult(publication: Publication, confirmed: Promise<unknown>): Promise<PublishResult> {
    const { flushTimeout } = this.settings;
    try {
      if (await completesWithin(flushTimeout, confirmed)) return getResult(publication);
    } catch (error) {
      return getResult(publication, error);
    }
    // Otherwise each retry during an outage would be accepted too, and stored as a duplicate.
    this.blockUntil(confirmed);
    const message = `The values were not confirmed within ${flushTimeout} ms (limit: flushTimeout)`;
    return getResult(publication, new HotrailError('ERR_TIMEOUT', message));
  }
}

function getResult({ acceptedCount, error: publishError }: Publication, error = publishError): PublishResult {
  if (error === undefined) return { acceptedCount };
  const { message } = createUnavailableError(error);
  const isFull = ['ERR_STREAM_FULL', 'ERR_LIMIT'].includes(getErrorCode(error) ?? '');
  return { acceptedCount, error: new HttpRequestError(isFull ? 'capacity' : 'unavailable', message, { cause: error }) };
}
