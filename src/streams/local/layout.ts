// The keys and values of streams.mdb. A key is a kind byte and big-endian doubles, which sort by value when not negative.

import type { LogConfig } from '../../transports/stream-log.js';

export const FORMAT_VERSION = 1;

const KIND = { header: 0, stream: 1, document: 2, index: 3, body: 4 } as const;
const DOUBLE_BYTES = 8;
/** Sorts after every stream and document name. */
const MAX_NAME = '\xff';

export interface KeyRange {
  readonly start: Buffer;
  readonly end: Buffer;
}

/** The JSON value of `HEADER_KEY`. */
export interface Header {
  version: number;
  lastStreamId: number;
  /** Deleted streams that may still have entries. */
  deletedStreamIds: number[];
}

/** Cumulative counts since the stream was created. */
export type PartitionTotals = [messageCount: number, byteCount: number];

/** The JSON value of a stream key. */
export interface StreamState {
  readonly streamId: number;
  config: LogConfig;
  byteCount: number;
  lastPosition: number;
  lastAppendTime: number;
  lastRevision: number;
  readonly totals: PartitionTotals[];
}

export interface IndexEntry {
  readonly position: number;
  readonly appendTime: number;
  readonly messageCount: number;
  readonly byteCount: number;
  /** The partition's totals before this record, so that measuring a range takes one lookup. */
  readonly messageOffset: number;
  readonly byteOffset: number;
}

const INDEX_FIELDS = ['position', 'appendTime', 'messageCount', 'byteCount', 'messageOffset', 'byteOffset'] as const;

function createKey(kind: number, numbers: number[], name = ''): Buffer {
  const key = Buffer.allocUnsafe(1 + numbers.length * DOUBLE_BYTES + name.length);
  let offset = key.writeUInt8(kind);
  for (const number of numbers) offset = key.writeDoubleBE(Math.max(0, number), offset);
  key.write(name, offset, 'latin1');
  return key;
}

export const HEADER_KEY: Buffer = createKey(KIND.header, []);
export const createStreamKey = (name: string): Buffer => createKey(KIND.stream, [], name);
export const createDocumentKey = (streamId: number, name: string): Buffer => createKey(KIND.document, [streamId], name);

export const createIndexKey = (streamId: number, partition: number, position: number): Buffer =>
  createKey(KIND.index, [streamId, partition, position]);

/** `appendTime` and `position` increase together, so the body keys are also the index by time. */
export const createBodyKey = (streamId: number, appendTime: number, position: number): Buffer =>
  createKey(KIND.body, [streamId, appendTime, position]);

export const getBodyPosition = (key: Buffer): number => key.readDoubleBE(key.length - DOUBLE_BYTES);

export const STREAM_RANGE: KeyRange = { start: createStreamKey(''), end: createStreamKey(MAX_NAME) };

export const createDocumentRange = (streamId: number): KeyRange => ({
  start: createDocumentKey(streamId, ''),
  end: createDocumentKey(streamId, MAX_NAME),
});

/** Returns the ranges that hold all documents and records of a stream. */
export const createContentRanges = (streamId: number): KeyRange[] =>
  [KIND.document, KIND.index, KIND.body].map((kind) => ({
    start: createKey(kind, [streamId]),
    end: createKey(kind, [streamId + 1]),
  }));

export function encodeIndexEntry(entry: IndexEntry): Buffer {
  const bytes = Buffer.allocUnsafe(INDEX_FIELDS.length * DOUBLE_BYTES);
  let offset = 0;
  for (const field of INDEX_FIELDS) offset = bytes.writeDoubleBE(entry[field], offset);
  return bytes;
}

export function decodeIndexEntry(bytes: Buffer): IndexEntry {
  const entry = {} as Record<keyof IndexEntry, number>;
  for (const [index, field] of INDEX_FIELDS.entries()) entry[field] = bytes.readDoubleBE(index * DOUBLE_BYTES);
  return entry;
}
