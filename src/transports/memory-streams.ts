import { setImmediate } from 'node:timers/promises';
import { Notifier } from '../common/notifier.js';
import {
  type Cursor,
  createDeletedError,
  createFullError,
  type LogConfig,
  type NewRecord,
  type RangeSize,
  type ReadOptions,
  type StoredRecord,
  type StreamLog,
  type StreamStorage,
  type VersionedDocument,
} from './stream-log.js';

/** Returns the index of the first record that satisfies `isAtOrAfter`, or the number of records. */
function findRecord(records: StoredRecord[], isAtOrAfter: (record: StoredRecord) => boolean): number {
  let [low, high] = [0, records.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isAtOrAfter(records[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A stream on the memory bus. All routers that open it share this object. */
class MemoryLog implements StreamLog {
  readonly maxRecordBytes = 64 << 20;
  config: LogConfig;
  private readonly name: string;
  private readonly partitions: StoredRecord[][];
  private readonly documents = new Map<string, VersionedDocument>();
  private readonly appended = new Notifier();
  private readonly lastSequences = new Map<string, number>();
  private byteCount = 0;
  private lastPosition = 0;
  private lastAppendTime = 0;
  private lastRevision = 0;
  private isDeleted = false;

  constructor(name: string, config: LogConfig) {
    this.name = name;
    this.config = config;
    this.partitions = Array.from({ length: config.partitionCount }, () => []);
  }

  async append(writerId: string, sequence: number, records: readonly NewRecord[]): Promise<void> {
    await this.beginOperation();
    if (this.lastSequences.get(writerId) === sequence) return;
    const byteCount = records.reduce((sum, { bytes }) => sum + bytes.length, this.byteCount);
    if (byteCount > this.config.maxBytes) throw createFullError(this.name, this.config.maxBytes);
    this.byteCount = byteCount;
    this.lastSequences.set(writerId, sequence);
    const appendTime = Math.max(Date.now(), this.lastAppendTime);
    this.lastAppendTime = appendTime;
    for (const record of records) {
      const bytes = Buffer.from(record.bytes);
      this.partitions[record.partition].push({ ...record, bytes, position: ++this.lastPosition, appendTime });
    }
    this.appended.notify();
  }

  async read(cursors: readonly Cursor[], options: ReadOptions): Promise<StoredRecord[]> {
    await this.beginOperation();
    const selected = cursors.flatMap((cursor) => {
      const records = this.partitions[cursor.partition];
      const copies: StoredRecord[] = [];
      for (let index = this.findIndex(cursor), byteCount = 0; index < records.length; index++) {
        copies.push({ ...records[index], bytes: Buffer.from(records[index].bytes) });
        byteCount += records[index].bytes.length;
        if (byteCount >= options.maxBytesPerCursor) break;
      }
      return copies;
    });
    if (selected.length > 0 || options.waitMs === 0) return selected;
    const deadline = performance.now() + options.waitMs;
    await this.appended.wait(options.waitMs, options.signal);
    if (options.signal?.aborted) return [];
    return this.read(cursors, { ...options, waitMs: Math.max(0, deadline - performance.now()) });
  }

  async measure(cursors: readonly Cursor[]): Promise<RangeSize[]> {
    await this.beginOperation();
    return cursors.map((cursor) => {
      const records = this.partitions[cursor.partition].slice(this.findIndex(cursor));
      return {
        messageCount: records.reduce((sum, record) => sum + record.messageCount, 0),
        byteCount: records.reduce((sum, record) => sum + record.bytes.length, 0),
        first: records[0] && { position: records[0].position, appendTime: records[0].appendTime },
      };
    });
  }

  async findPosition(time: number): Promise<number> {
    await this.beginOperation();
    const positions = this.partitions.map(
      (records) => records[findRecord(records, ({ appendTime }) => appendTime >= time)]?.position ?? Infinity,
    );
    return Math.min(this.lastPosition + 1, ...positions);
  }

  async trim(cursors: readonly Cursor[]): Promise<void> {
    await this.beginOperation();
    for (const cursor of cursors) {
      const deleted = this.partitions[cursor.partition].splice(0, this.findIndex(cursor));
      for (const { bytes } of deleted) this.byteCount -= bytes.length;
    }
  }

  async reconfigure(changes: Pick<LogConfig, 'maxBytes' | 'metadata'>): Promise<void> {
    await this.beginOperation();
    this.config = { ...this.config, ...changes };
  }

  async listDocuments(): Promise<string[]> {
    await this.beginOperation();
    return [...this.documents.keys()];
  }

  async readDocument(name: string): Promise<VersionedDocument | undefined> {
    await this.beginOperation();
    return this.documents.get(name);
  }

  async writeDocument(name: string, text: string, expectedRevision: number): Promise<number | undefined> {
    await this.beginOperation();
    if ((this.documents.get(name)?.revision ?? 0) !== expectedRevision) return undefined;
    this.documents.set(name, { text, revision: ++this.lastRevision });
    return this.lastRevision;
  }

  async deleteDocument(name: string): Promise<boolean> {
    await this.beginOperation();
    return this.documents.delete(name);
  }

  async close(): Promise<void> {}

  markDeleted(): void {
    this.isDeleted = true;
    this.appended.notify();
  }

  /** Like a broker, the bus completes an operation in a later iteration of the event loop. */
  private async beginOperation(): Promise<void> {
    await setImmediate();
    if (this.isDeleted) throw createDeletedError(this.name);
  }

  private findIndex({ partition, position }: Cursor): number {
    return findRecord(this.partitions[partition], (record) => record.position >= position);
  }
}

/** The streams of one memory bus. They outlive its routers, and are lost with the process. */
export class MemoryStreamStorage implements StreamStorage {
  private readonly logs = new Map<string, MemoryLog>();

  async open(name: string, config?: LogConfig): Promise<StreamLog | undefined> {
    return config ? this.logs.getOrInsertComputed(name, () => new MemoryLog(name, config)) : this.logs.get(name);
  }

  async list(): Promise<string[]> {
    return [...this.logs.keys()];
  }

  async delete(name: string): Promise<boolean> {
    this.logs.get(name)?.markDeleted();
    return this.logs.delete(name);
  }

  async close(): Promise<void> {}
}
