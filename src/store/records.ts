// The keys and values on disk. docs/retention.md describes them, and any change needs a new FORMAT_VERSION.

import { decodeValue, encodeValue } from '../codec/value-codec.js';
import { asDataView } from '../common/bytes.js';
import type { Declaration, Entry, LoadedTopic } from '../core/retention/persistence.js';
import { copyToSnapshot, getSnapshotSize } from '../core/retention/snapshot.js';
import type { RecordArena } from './arena.js';
import { computeChecksum } from './checksum.js';

export const FORMAT_VERSION = 1;

export interface TopicOnDisk extends LoadedTopic {
  readonly id: number;
}

const ID_BYTES = 6;
const SLOT_BYTES = 4;

const CHECKSUM_BYTES = 4;
const SEQUENCE_OFFSET = CHECKSUM_BYTES;
const TIMESTAMP_OFFSET = SEQUENCE_OFFSET + 8;
const IS_NUMBER_OFFSET = TIMESTAMP_OFFSET + 8;
const DETAILS_LENGTH_OFFSET = IS_NUMBER_OFFSET + 1;
const DETAILS_OFFSET = DETAILS_LENGTH_OFFSET + 4;

/** A topic's declaration has no slot, and sorts just before its entries. */
export interface Key {
  readonly id: number;
  readonly slot: number | undefined;
}

export const createDeclarationKey = (id: number): Key => ({ id, slot: undefined });

/** Returns the offset after the key. */
export function writeKey({ id, slot }: Key, target: Buffer, start: number): number {
  const end = target.writeUIntBE(id, start, ID_BYTES);
  return slot === undefined ? end : target.writeUInt32BE(slot, end);
}

export function readKey(source: Buffer, start: number, end: number): Key {
  const hasSlot = end - start === ID_BYTES + SLOT_BYTES;
  if (!hasSlot && end - start !== ID_BYTES) throw new Error(`a record has a key of ${end - start} bytes`);
  return { id: source.readUIntBE(start, ID_BYTES), slot: hasSlot ? source.readUInt32BE(start + ID_BYTES) : undefined };
}

/** Topic ids start at 1. */
export const FORMAT_KEY = createDeclarationKey(0);
export const FORMAT_RECORD = Buffer.from(`hotrail store ${FORMAT_VERSION}`);

export function parseFormatVersion(record: Buffer | undefined): number | undefined {
  const digits = /^hotrail store ([1-9]\d*)$/.exec(record?.toString('latin1') ?? '')?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Seeded with the topic's `id`, so that a record under another topic's key fails the check. */
const computeRecordChecksum = (id: number, view: DataView, offset: number, size: number) =>
  computeChecksum(view, offset + CHECKSUM_BYTES, size - CHECKSUM_BYTES, id);

/** `view` is of the whole ArrayBuffer of `record`. */
export const hasValidChecksum = (id: number, record: Buffer, view: DataView): boolean =>
  record.length > CHECKSUM_BYTES &&
  record.readInt32LE() === computeRecordChecksum(id, view, record.byteOffset, record.length);

export function encodeDeclaration(id: number, declaration: Declaration): Buffer {
  const { address, retain, metaSnapshot, declaredAt, inherited, local } = declaration;
  const meta = Buffer.from(metaSnapshot, 'latin1');
  const body = encodeValue({ address, retain, meta, declaredAt, inherited, ...(local && { local }) });
  const record = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), body]);
  record.writeInt32LE(computeRecordChecksum(id, asDataView(record), 0, record.length));
  return record;
}

export function decodeDeclaration(record: Buffer): Declaration {
  const fields = decodeValue(record, CHECKSUM_BYTES) as Omit<Declaration, 'metaSnapshot'> & { meta: Buffer };
  const { address, retain, meta, declaredAt, inherited, local } = fields;
  return { address, retain, metaSnapshot: meta.toString('latin1'), declaredAt, inherited, local };
}

export const getRecordSize = ({ value, details }: Entry): number =>
  DETAILS_OFFSET + details.length + getSnapshotSize(value);

export function encodeEntry(arena: RecordArena, id: number, sequence: number, entry: Entry): Uint8Array {
  const { timestamp, value, details } = entry;
  const size = getRecordSize(entry);
  const offset = arena.allocate(size);
  const { bytes, view } = arena;
  view.setFloat64(offset + SEQUENCE_OFFSET, sequence, true);
  view.setFloat64(offset + TIMESTAMP_OFFSET, timestamp, true);
  view.setUint8(offset + IS_NUMBER_OFFSET, Number(typeof value === 'number'));
  view.setUint32(offset + DETAILS_LENGTH_OFFSET, details.length, true);
  if (details) bytes.write(details, offset + DETAILS_OFFSET, 'latin1');
  const valueOffset = offset + DETAILS_OFFSET + details.length;
  if (typeof value === 'number') view.setFloat64(valueOffset, value, true);
  else if (typeof value === 'string') bytes.write(value, valueOffset, 'latin1');
  else bytes.set(value, valueOffset);
  view.setInt32(offset, computeRecordChecksum(id, view, offset, size), true);
  return new Uint8Array(arena.buffer, offset, size);
}

export const readSequence = (record: Buffer): number => record.readDoubleLE(SEQUENCE_OFFSET);

export function decodeEntry(record: Buffer): Entry {
  const valueOffset = DETAILS_OFFSET + record.readUInt32LE(DETAILS_LENGTH_OFFSET);
  return {
    timestamp: record.readDoubleLE(TIMESTAMP_OFFSET),
    value: record[IS_NUMBER_OFFSET]
      ? record.readDoubleLE(valueOffset)
      : copyToSnapshot(record, valueOffset, record.length),
    details: valueOffset === DETAILS_OFFSET ? '' : record.toString('latin1', DETAILS_OFFSET, valueOffset),
  };
}
