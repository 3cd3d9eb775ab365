import { AddressIndex } from '../address/address-index.js';
import { FrameReader } from '../codec/frame-reader.js';
import type { Message } from '../core/message.js';
import { readStreamMessage } from '../core/stream-message.js';
import { type StoredRecord, StreamError } from '../transports/stream-log.js';
import type { StreamContext } from './context.js';
import type { Offset } from './offset.js';
import { formatChecksum, readFrame, STREAM_FORMAT_VERSION, verifyRecord } from './record.js';

/** What a message from a stream has beyond a live one. */
export interface StreamMessageFields {
  /** Unique, and the same on every delivery of this message. */
  readonly id: string;
  readonly partition: number;
  /** 1 plus the number of earlier deliveries to this group that failed or whose member crashed. */
  readonly attempt: number;
}

export interface StreamMessage<Value = unknown, Topic extends string = string>
  extends Message<Value, Topic>,
    StreamMessageFields {}

/** A record whose checksum and frame have been validated. */
export interface ValidRecord {
  readonly partition: number;
  readonly position: number;
  readonly frame: Buffer;
  /** The ids of its messages are this text and their index. */
  readonly idPrefix: string;
}

/** A message that has been located in its record, and not yet decoded. */
export interface Entry {
  readonly record: ValidRecord;
  readonly index: number;
  /** The byte offset of its envelope in `record.frame`. */
  readonly frameOffset: number;
  readonly topic: string;
}

export const getOffset = ({ record, index }: Entry): Offset => [record.position, index];
export const getOffsetAfter = ({ record, index }: Entry): Offset => [record.position, index + 1];

/** Finds the messages of stored records that match one pattern, and decodes them on demand. */
export class RecordDecoder {
  private readonly context: StreamContext;
  private readonly patterns: AddressIndex<true>;
  /** Each address's memo is whether it matches the pattern. */
  private readonly reader: FrameReader<boolean>;

  /** Throws if `pattern` is malformed or past a limit. */
  constructor(context: StreamContext, pattern: string) {
    this.context = context;
    this.patterns = new AddressIndex(context.engine, context.addressLimits);
    this.patterns.add(pattern, true);
    this.reader = new FrameReader(context.engine);
  }

  /**
   * Returns the matching messages of `stored` that are at or after `start`. A damaged record is reported, counted and
   * yields none. Throws for a record of a newer format, which must not be skipped.
   */
  findEntries(stored: StoredRecord, start: Offset): Entry[] {
    const { reader, context } = this;
    const { partition, position, bytes } = stored;
    const version = verifyRecord(bytes);
    if (version === undefined) {
      context.counters.damaged += stored.messageCount;
      context.report(
        this.createError(stored, `fails its checksum, so its ${stored.messageCount} messages are skipped`),
      );
      return [];
    }
    if (version !== STREAM_FORMAT_VERSION) {
      throw this.createError(stored, `has format ${version}, and this Hotrail reads format ${STREAM_FORMAT_VERSION}`);
    }
    const frame = readFrame(bytes);
    // A broker that has lost its latest records may reuse their positions, so the id includes the checksum.
    const idPrefix = `${context.log.config.id}-${formatChecksum(bytes)}-${position}-`;
    const record = { partition, position, frame, idPrefix };
    const startIndex = position === start[0] ? start[1] : 0;
    const entries: Entry[] = [];
    reader.open(frame);
    for (let index = 0; reader.next(); index++) {
      const { address } = reader;
      address.memo ??= this.patterns.match(address.text).length > 0;
      if (address.memo && index >= startIndex) {
        entries.push({ record, index, frameOffset: reader.offset, topic: address.text });
      }
    }
    return entries;
  }

  /** Each call decodes a new copy, so a retry does not see what a handler did to an earlier one. */
  decodeMessage({ record, index, frameOffset, topic }: Entry, attempt: number): StreamMessage {
    const { reader } = this;
    reader.seek(record.frame, frameOffset);
    return readStreamMessage(reader, topic, record.idPrefix + index, record.partition, attempt);
  }

  private createError({ partition, position }: StoredRecord, reason: string): StreamError {
    const { name } = this.context;
    const message = `Record ${position} in partition ${partition} of stream '${name}' ${reason}`;
    return new StreamError('ERR_STREAM_CORRUPT', name, message);
  }
}
