import type { Dfa } from './dfa.js';
import { BATCH_BYTES, HEADER_BYTES, MAX_DATAGRAM_BYTES } from './record.js';

/** The reasons why an event is malformed. */
export const DecodeFailure = {
  TRUNCATED: -1,
  UNKNOWN_TYPE: -2,
  DUPLICATE_KEY: -3,
  TRAILING_BYTES: -4,
  COUNT_MISMATCH: -5,
} as const;

/**
 * Indexes into `LwesKernel.table`. Names and keys are stored as symbols: small integers that identify the same text
 * until `EPOCH` changes. From `ATTRIBUTES` on, each attribute has two fields: its key's symbol and the offset of its
 * type byte. `KEY_CHANGES` counts the events that changed any of those key symbols.
 */
export const TableField = { EPOCH: 0, NAME: 1, ERROR_OFFSET: 2, KEY_CHANGES: 3, ATTRIBUTES: 4 } as const;
/** A flag in an attribute's offset field: the value is an ASCII or ISO-8859-1 string, with one byte per character. */
export const ONE_BYTE_TEXT = 1 << 30;
export const TABLE_LENGTH = TableField.ATTRIBUTES + 2 * Math.ceil(MAX_DATAGRAM_BYTES / 3);

/**
 * `records` copies records unchanged; the others write JSON. `lines` is `plain` separated by line feeds. `bigint` is
 * `plain` with each 64-bit integer written as all its digits and `BIGINT_SUFFIX`.
 */
export const FORMATS = ['records', 'java', 'plain', 'bigint', 'lines'] as const;
export type Format = (typeof FORMATS)[number];

/** The worst case is a nullable array, where one input bit expands to the 5 bytes `null,`. */
export const getMaxJsonBytes = (eventBytes: number): number => 40 * eventBytes + 512;

export interface TableFilter {
  name?: Dfa;
  attribute: string;
  value?: Dfa;
}

export interface SelectionSpec {
  /**
   * Maps an event name to the requested keys. The empty name matches all other events, and an empty list selects all
   * keys.
   */
  requests: ReadonlyMap<string, readonly string[]>;
  filters: readonly TableFilter[];
  format: Format;
}

/**
 * Indexes into a selector's report. From `EVENTS` on, each valid event has two fields: its record's offset and its
 * name's symbol.
 */
export const ReportField = { EPOCH: 0, VALID: 1, MALFORMED: 2, EVENTS: 4 } as const;
export const REPORT_LENGTH = ReportField.EVENTS + (2 * BATCH_BYTES) / HEADER_BYTES;

/**
 * Validates batches, and appends each event to the queue of every selection that it matches. JSON events are separated
 * by commas.
 */
export interface Selector {
  add(id: number, spec: SelectionSpec): void;
  remove(id: number): void;
  /**
   * Processes at most `BATCH_BYTES` of complete records. Returns the number of selections that received events. For
   * each, writes three fields to `updates`: its id, queued event count and queued bytes.
   */
  run(batch: Buffer, length: number, report: Int32Array, updates: Int32Array): number;
  /** Returns the size in bytes of the oldest `count` events of selection `id`. */
  measureEvents(id: number, count: number): number;
  /** Moves the oldest `count` events to `target` at `offset`. Returns the number of bytes still queued. */
  takeEvents(id: number, count: number, target: Buffer, offset: number): number;
}

export interface LwesKernel {
  /**
   * The index of the most recently read event, or its error offset. Offsets are relative to the event's start. The next
   * call overwrites it.
   */
  readonly table: Int32Array;
  /**
   * Indexes the event from `start` to `end`, which has at most `MAX_DATAGRAM_BYTES`. Returns the attribute count, or a
   * `DecodeFailure`.
   */
  validate(bytes: Uint8Array, start: number, end: number): number;
  /** Like `validate`, but also scans string values to set `ONE_BYTE_TEXT`. */
  index(bytes: Uint8Array, start: number, end: number): number;
  /**
   * Writes the record at the start of `record` as JSON in the `plain` format, or with `marksBigints` in the `bigint` one.
   * A float has the digits of the equal double, as in a view's `toJSON`. `target` must have `getMaxJsonBytes` of the
   * record's length after `offset`. Returns the offset after the JSON, or a `DecodeFailure`.
   */
  writeJson(record: Uint8Array, target: Buffer, offset: number, marksBigints: boolean): number;
  createSelector(): Selector;
}
