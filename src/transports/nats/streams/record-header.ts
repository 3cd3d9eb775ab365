// The NATS header of a record. Each one extends its predecessor in the partition, so two records give the size of
// the range between them, and the last record tells a writer whether its append is already stored.

import type { NewRecord } from '../../stream-log.js';

export const HEADER_NAME = 'Hotrail';

const MAX_WRITER_COUNT = 8;
/** Approximates what the server stores for a record besides its body, its subject and `writers`. */
const OVERHEAD_BYTES = 120;
const HEADER_PATTERN = /^(\d+) (\d+) (\d+) (\d+) (\S+)$/;

export interface RecordHeader {
  readonly messageCount: number;
  readonly byteCount: number;
  /** The sums over the partition's records, up to and including this one. */
  readonly totalMessageCount: number;
  readonly totalByteCount: number;
  /** `writerHash:sequence` for the partition's most recent writers, starting with this record's. */
  readonly writers: readonly string[];
}

export const EMPTY_HEADER: RecordHeader = {
  messageCount: 0,
  byteCount: 0,
  totalMessageCount: 0,
  totalByteCount: 0,
  writers: [],
};

/** `appendId` is the record's `writerHash:sequence`. */
export function extendHeader(
  previous: RecordHeader,
  { messageCount, bytes }: NewRecord,
  appendId: string,
  subject: string,
): RecordHeader {
  const writerPrefix = appendId.slice(0, appendId.indexOf(':') + 1);
  const otherWriters = previous.writers.filter((entry) => !entry.startsWith(writerPrefix));
  const writers = [appendId, ...otherWriters.slice(0, MAX_WRITER_COUNT - 1)];
  const byteCount = bytes.length + subject.length + String(writers).length + OVERHEAD_BYTES;
  return {
    messageCount,
    byteCount,
    totalMessageCount: previous.totalMessageCount + messageCount,
    totalByteCount: previous.totalByteCount + byteCount,
    writers,
  };
}

export const serializeHeader = (header: RecordHeader): string =>
  `${header.messageCount} ${header.byteCount} ${header.totalMessageCount} ${header.totalByteCount} ${header.writers}`;

/** A malformed header gives `EMPTY_HEADER`, so that one foreign message does not block its partition. */
export function parseHeader(text = ''): RecordHeader {
  const match = HEADER_PATTERN.exec(text);
  if (!match) return EMPTY_HEADER;
  const [messageCount, byteCount, totalMessageCount, totalByteCount] = match.slice(1, 5).map(Number);
  return { messageCount, byteCount, totalMessageCount, totalByteCount, writers: match[5].split(',') };
}
