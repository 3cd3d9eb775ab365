import type { Msg } from '@nats-io/transport-node';
import { noop } from '../../../common/deferred.js';
import { Notifier } from '../../../common/notifier.js';
import { SubscriptionError } from '../../errors.js';
import {
  type Cursor,
  createDeletedError,
  createFullError,
  isStreamError,
  type LogConfig,
  type NewRecord,
  type RangeSize,
  type ReadOptions,
  type StoredRecord,
  StreamError,
  type StreamLog,
  type VersionedDocument,
} from '../../stream-log.js';
import type { Session } from '../session.js';
import type { RetryingSubscription } from '../subscription.js';
import type { JetStreamApi, JetStreamRunner } from './client.js';
import { decodeName, encodeName, hashText, type Layout, parseConfig, serializeConfig } from './layout.js';
import { getAppendTime, Partition } from './partition.js';
import { HEADER_NAME, parseHeader } from './record-header.js';
import { SequenceGuard } from './sequence-guard.js';

/** The part of `max_payload` that is left for a record's NATS headers. */
const MAX_HEADER_BYTES = 512;
const WRITER_HASH_LENGTH = 8;

/** Converts `maxBytes` to JetStream's `max_bytes`. */
export const toServerLimit = (maxBytes: number): number => (maxBytes === Infinity ? -1 : maxBytes);

/** A stream on JetStream. It uses no JetStream consumer: reads get records by sequence, and notices wake them. */
export class JetStreamLog implements StreamLog {
  readonly maxRecordBytes: number;
  readonly prefersCompression = true;
  private readonly partitions: Partition[];
  /** Undefined for a replicated stream, whose new leader may report a sequence that it has yet to catch up to. */
  private readonly guard: SequenceGuard | undefined;
  private readonly changed = new Notifier();
  private changeCount = 0;
  private notices: { session: Session; subscription: RetryingSubscription; removeListener(): void } | undefined;
  private writer = { id: '', hash: '' };

  constructor(
    private readonly runner: JetStreamRunner,
    private readonly layout: Layout,
    public config: LogConfig,
    /** The `max_bytes` of the record stream. */
    private serverLimit: number,
    maxPayloadBytes: number,
    report: (error: Error) => void,
  ) {
    this.guard = (config.replicas ?? 1) === 1 ? new SequenceGuard(layout, report) : undefined;
    this.maxRecordBytes = maxPayloadBytes - MAX_HEADER_BYTES;
    this.partitions = Array.from({ length: config.partitionCount }, (_, index) => new Partition(layout, index));
  }

  append(writerId: string, sequence: number, records: readonly NewRecord[]): Promise<void> {
    if (this.writer.id !== writerId) this.writer = { id: writerId, hash: hashText(writerId, WRITER_HASH_LENGTH) };
    const appendId = `${this.writer.hash}:${sequence}`;
    return this.runWrite(async (api) => {
      // Notices keep the heads current, which avoids most conflicts with other writers.
      this.subscribeToNotices(api.session);
      if (this.serverLimit !== toServerLimit(this.config.maxBytes)) {
        const storedBytes = await this.applyLimit(api);
        const totalBytes = records.reduce((sum, { bytes }) => sum + bytes.length, storedBytes);
        if (totalBytes > this.config.maxBytes) throw createFullError(this.layout.name, this.config.maxBytes);
      }
      const results = await Promise.allSettled(
        records.map((record) => this.partitions[record.partition].append(api, appendId, record)),
      );
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    });
  }

  async read(cursors: readonly Cursor[], options: ReadOptions): Promise<StoredRecord[]> {
    const { maxBytesPerCursor, waitMs, signal } = options;
    const deadline = performance.now() + waitMs;
    while (true) {
      const { changeCount } = this;
      const records = await this.run(async (api) => {
        if (waitMs > 0) await this.confirmNotices(api.session);
        const reads = cursors.map(({ partition, position }) =>
          this.partitions[partition].read(api, position, maxBytesPerCursor, waitMs > 0),
        );
        return (await Promise.all(reads)).flat();
      });
      for (const { position } of records) this.guard?.observe(position);
      if (records.length > 0 || performance.now() >= deadline) return records;
      if (this.changeCount === changeCount) await this.changed.wait(deadline - performance.now(), signal);
      if (signal?.aborted || this.changeCount === changeCount) return [];
    }
  }

  measure(cursors: readonly Cursor[]): Promise<RangeSize[]> {
    return this.run((api) => {
      // The cursors of one partition share a head, so a concurrent append is in all of their ranges or in none.
      const heads = new Map<Partition, ReturnType<Partition['loadHead']>>();
      return Promise.all(
        cursors.map(async ({ partition: index, position }) => {
          const partition = this.partitions[index];
          const head = await heads.getOrInsertComputed(partition, () => partition.loadHead(api));
          return partition.measure(api, position, head);
        }),
      );
    });
  }

  findPosition(time: number): Promise<number> {
    const { recordStream, recordPrefix } = this.layout;
    return this.run(async (api) => {
      const { state } = await api.manager.streams.info(recordStream);
      this.guard?.observe(state.last_seq);
      let [low, high] = [Math.max(state.first_seq, 1), state.last_seq + 1];
      if (time === Infinity || state.messages === 0) return high;
      if (time <= Date.parse(state.first_ts)) return low;
      while (low < high) {
        const middle = low + Math.floor((high - low) / 2);
        const message = await api.getNext(recordStream, `${recordPrefix}*`, middle);
        if (message && getAppendTime(message) < time) low = message.seq + 1;
        else high = middle;
      }
      return low;
    });
  }

  trim(cursors: readonly Cursor[]): Promise<void> {
    return this.runWrite(async (api) => {
      await Promise.all(cursors.map(({ partition, position }) => this.partitions[partition].trim(api, position)));
    });
  }

  reconfigure(changes: Pick<LogConfig, 'maxBytes' | 'metadata'>): Promise<void> {
    return this.run(async (api) => {
      const config = { ...(await this.loadConfig(api)), ...changes };
      // The server may reject a higher limit, in which case the stored config must not change.
      await this.updateServerLimit(api, config.maxBytes);
      await api.manager.streams.update(this.layout.documentStream, { description: serializeConfig(config) });
      this.config = config;
    });
  }

  listDocuments(): Promise<string[]> {
    const { documentStream, documentPrefix } = this.layout;
    return this.run(async (api) => {
      const { state, config } = await api.manager.streams.info(documentStream, {
        subjects_filter: `${documentPrefix}*`,
      });
      this.parseOwnConfig(config.description);
      return Object.keys(state.subjects ?? {}).map((subject) => decodeName(subject.slice(documentPrefix.length)));
    });
  }

  readDocument(name: string): Promise<VersionedDocument | undefined> {
    return this.run(async (api) => {
      const message = await api.getLast(this.layout.documentStream, this.getDocumentSubject(name));
      if (message) return { text: message.string(), revision: message.seq };
      await this.loadConfig(api);
      return undefined;
    });
  }

  writeDocument(name: string, text: string, expectedRevision: number): Promise<number | undefined> {
    const headers = this.guard?.createDocumentHeaders();
    return this.runWrite((api) =>
      api.publish(this.layout.documentStream, this.getDocumentSubject(name), text, expectedRevision, headers),
    );
  }

  deleteDocument(name: string): Promise<boolean> {
    return this.run(async ({ manager }) => {
      const { purged } = await manager.streams.purge(this.layout.documentStream, {
        filter: this.getDocumentSubject(name),
      });
      return purged > 0;
    });
  }

  async close(): Promise<void> {
    this.unsubscribeFromNotices();
  }

  private getDocumentSubject(name: string): string {
    return this.layout.documentPrefix + encodeName(name);
  }

  private async run<Result>(operate: (api: JetStreamApi) => Promise<Result>): Promise<Result> {
    try {
      return await this.runner.run(this.layout.name, async (api) => {
        await this.guard?.verify(api);
        return operate(api);
      });
    } catch (error) {
      this.guard?.invalidate();
      throw error;
    }
  }

  /** A write gets no response both from a deleted stream and from one without a leader. This distinguishes them. */
  private async runWrite<Result>(operate: (api: JetStreamApi) => Promise<Result>): Promise<Result> {
    let session: Session | undefined;
    try {
      return await this.run((api) => {
        session = api.session;
        return operate(api);
      });
    } catch (error) {
      if (session?.isOpen && isStreamError(error, 'ERR_STREAM_UNAVAILABLE')) {
        await this.run(async (api) => {
          await this.loadConfig(api);
          await api.manager.streams.info(this.layout.recordStream);
        });
      }
      throw error;
    }
  }

  /** Throws `ERR_STREAM_DELETED` if `description` belongs to a later stream of this name. */
  private parseOwnConfig(description: string | undefined): LogConfig {
    const config = parseConfig(this.layout.name, description);
    if (config.id !== this.config.id) throw createDeletedError(this.layout.name);
    return config;
  }

  private async loadConfig(api: JetStreamApi): Promise<LogConfig> {
    return this.parseOwnConfig((await api.manager.streams.info(this.layout.documentStream)).config.description);
  }

  /** Applies the stored `maxBytes`, which another node may have changed. Returns the size of the stored records. */
  private async applyLimit(api: JetStreamApi): Promise<number> {
    this.config = await this.loadConfig(api);
    return this.updateServerLimit(api, this.config.maxBytes);
  }

  /**
   * The server deletes the records above a lowered `max_bytes`. It is therefore lowered only when at most half of it is
   * used, which leaves a margin for concurrent appends; until then `append` enforces it. Returns the used bytes.
   */
  private async updateServerLimit({ manager }: JetStreamApi, maxBytes: number): Promise<number> {
    const { config, state } = await manager.streams.info(this.layout.recordStream);
    const limit = toServerLimit(maxBytes);
    const isRaised = config.max_bytes >= 0 && maxBytes > config.max_bytes;
    const isUpdated = limit !== config.max_bytes && (isRaised || state.bytes <= maxBytes / 2);
    if (isUpdated) await manager.streams.update(this.layout.recordStream, { max_bytes: limit });
    this.serverLimit = isUpdated ? limit : config.max_bytes;
    return state.bytes;
  }

  private subscribeToNotices(session: Session): RetryingSubscription {
    if (this.notices?.session === session) return this.notices.subscription;
    this.unsubscribeFromNotices();
    const subscription = session.subscribe(`${this.layout.noticePrefix}*`, (notice) => this.receiveNotice(notice));
    subscription.confirmed.catch(noop);
    const removeListener = session.addCloseListener(() => {
      for (const partition of this.partitions) partition.expireHead();
      this.wakeReads();
    });
    this.notices = { session, subscription, removeListener };
    return subscription;
  }

  private async confirmNotices(session: Session): Promise<void> {
    try {
      await this.subscribeToNotices(session).confirmed;
    } catch (cause) {
      if (!(cause instanceof SubscriptionError)) throw cause;
      const { name } = this.layout;
      throw new StreamError('ERR_STREAM_STORAGE', name, `Stream '${name}' cannot be read: ${cause.message}`, { cause });
    }
  }

  private unsubscribeFromNotices(): void {
    this.notices?.subscription.close();
    this.notices?.removeListener();
    this.notices = undefined;
  }

  private receiveNotice({ subject, headers }: Msg): void {
    const partition: Partition | undefined = this.partitions[Number(subject.slice(this.layout.noticePrefix.length))];
    const sequence = Number(headers?.get('Nats-Sequence'));
    this.guard?.observe(sequence);
    partition?.advanceHead(sequence, parseHeader(headers?.get(HEADER_NAME)));
    this.wakeReads();
  }

  private wakeReads(): void {
    this.changeCount++;
    this.changed.notify();
  }
}
