import type { StoredMsg } from '@nats-io/jetstream';
import { headers as createHeaders } from '@nats-io/transport-node';
import { asBuffer } from '../../../common/bytes.js';
import type { NewRecord, RangeSize, StoredRecord } from '../../stream-log.js';
import type { JetStreamApi } from './client.js';
import { toStreamError } from './errors.js';
import type { Layout } from './layout.js';
import {
  EMPTY_HEADER,
  extendHeader,
  HEADER_NAME,
  parseHeader,
  type RecordHeader,
  serializeHeader,
} from './record-header.js';

/** The last record of a partition. `position` is 0 if the partition is empty. */
interface Head {
  readonly position: number;
  readonly header: RecordHeader;
}

/** A notice can be lost when the leader changes, so a new read relies on notices for only this long. */
const HEAD_TTL_MS = 2000;
/** Each record takes one round trip, so this bounds the duration of a read. */
const MAX_READ_RECORD_COUNT = 64;

const getHeader = (message: StoredMsg): RecordHeader => parseHeader(message.header?.get(HEADER_NAME));

export const getAppendTime = (message: StoredMsg): number => message.time.getTime();

/** The records on one subject. Each is appended by compare-and-set on the position of its predecessor. */
export class Partition {
  /** May be outdated, in which case the server rejects the next append. */
  private head: Head = { position: 0, header: EMPTY_HEADER };
  private isHeadLoaded = false;
  private headExpiryTime = 0;
  /** By append id, the predecessor of each append whose outcome is unknown. */
  private readonly unconfirmed = new Map<string, number>();
  private readonly subject: string;

  constructor(
    private readonly layout: Layout,
    private readonly index: number,
  ) {
    this.subject = layout.recordPrefix + index;
  }

  advanceHead(position: number, header: RecordHeader): void {
    if (position > this.head.position) this.head = { position, header };
  }

  expireHead(): void {
    this.headExpiryTime = 0;
  }

  /** Stores `record`, unless it is already stored under `appendId`. */
  async append(api: JetStreamApi, appendId: string, record: NewRecord): Promise<void> {
    let head = this.isHeadLoaded ? this.head : await this.loadAppendHead(api);
    while (!(await this.isStored(api, appendId, head))) {
      const header = extendHeader(head.header, record, appendId, this.subject);
      const headers = createHeaders();
      headers.set(HEADER_NAME, serializeHeader(header));
      const isRepeat = this.unconfirmed.get(appendId) === head.position;
      this.unconfirmed.set(appendId, head.position);
      const position = await api.publish(this.layout.recordStream, this.subject, record.bytes, head.position, headers);
      if (position !== undefined) {
        this.advanceHead(position, header);
        break;
      }
      if (!isRepeat) this.unconfirmed.delete(appendId);
      head = await this.loadAppendHead(api);
    }
    this.unconfirmed.delete(appendId);
  }

  /** With `usesNotices`, an empty result needs no request while the head is recent. */
  async read(api: JetStreamApi, position: number, maxBytes: number, usesNotices: boolean): Promise<StoredRecord[]> {
    let next = Math.max(position, 1);
    if (next > this.head.position && !(usesNotices && performance.now() < this.headExpiryTime)) {
      const head = await this.loadHead(api);
      this.advanceHead(head.position, head.header);
      if (usesNotices) this.headExpiryTime = performance.now() + HEAD_TTL_MS;
    }
    const records: StoredRecord[] = [];
    let byteCount = 0;
    while (next <= this.head.position && records.length < MAX_READ_RECORD_COUNT) {
      const { head } = this;
      const message = await api.getNext(this.layout.recordStream, this.subject, next);
      if (!message) {
        // The head has been trimmed.
        if (this.head === head) this.head = { position: 0, header: head.header };
        break;
      }
      records.push({
        partition: this.index,
        position: message.seq,
        appendTime: getAppendTime(message),
        messageCount: getHeader(message).messageCount,
        bytes: asBuffer(message.data),
      });
      next = message.seq + 1;
      byteCount += message.data.length;
      if (byteCount >= maxBytes) break;
    }
    return records;
  }

  /** Returns the size of the records from `position` to `head`. */
  async measure(api: JetStreamApi, position: number, head: Head): Promise<RangeSize> {
    const hasRecords = head.position >= Math.max(position, 1);
    const first = hasRecords ? await api.getNext(this.layout.recordStream, this.subject, position) : null;
    if (!first || first.seq > head.position) return { messageCount: 0, byteCount: 0, first: undefined };
    const { messageCount, byteCount, totalMessageCount, totalByteCount } = getHeader(first);
    return {
      messageCount: messageCount + Math.max(0, head.header.totalMessageCount - totalMessageCount),
      byteCount: byteCount + Math.max(0, head.header.totalByteCount - totalByteCount),
      first: { position: first.seq, appendTime: getAppendTime(first) },
    };
  }

  async trim(api: JetStreamApi, position: number): Promise<void> {
    // The server purges the whole subject if `seq` is 0 or 1.
    if (position <= 1) return;
    const head = await this.loadHead(api);
    if (head.position === 0) return;
    if (head.position < position) await this.writeCheckpoint(api, head.header);
    const seq = Math.min(position, head.position + 1);
    await api.manager.streams.purge(this.layout.recordStream, { filter: this.subject, seq });
  }

  async loadHead(api: JetStreamApi): Promise<Head> {
    const message = await api.getLast(this.layout.recordStream, this.subject);
    return message ? { position: message.seq, header: getHeader(message) } : { position: 0, header: EMPTY_HEADER };
  }

  /** Preserves the header of the last record, which a writer may need to recognize a repeated append. */
  private async writeCheckpoint(api: JetStreamApi, header: RecordHeader): Promise<void> {
    try {
      await api.publish(this.layout.documentStream, this.layout.checkpointPrefix + this.index, serializeHeader(header));
    } catch (error) {
      // A trim must be able to free space in a full account.
      if (toStreamError(this.layout.name, error, true).code !== 'ERR_STREAM_FULL') throw error;
    }
  }

  /** Loads the head, with the checkpoint as its header if the partition is empty. */
  private async loadAppendHead(api: JetStreamApi): Promise<Head> {
    const cachedHead = this.head;
    let head = await this.loadHead(api);
    if (head.position === 0) {
      const checkpoint = await api.getLast(this.layout.documentStream, this.layout.checkpointPrefix + this.index);
      head = { position: 0, header: parseHeader(checkpoint?.string()) };
    }
    if (this.head === cachedHead || head.position > this.head.position) this.head = head;
    this.isHeadLoaded = true;
    return this.head;
  }

  private async isStored(api: JetStreamApi, appendId: string, head: Head): Promise<boolean> {
    if (head.header.writers.includes(appendId)) return true;
    const predecessor = this.unconfirmed.get(appendId);
    if (predecessor === undefined || predecessor >= head.position) return false;
    // `writers` is bounded, but an earlier attempt can only have been stored directly after its predecessor.
    const successor = await api.getNext(this.layout.recordStream, this.subject, predecessor + 1);
    return successor !== null && getHeader(successor).writers.includes(appendId);
  }
}
