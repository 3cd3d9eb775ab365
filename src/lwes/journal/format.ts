import { checkChoice } from '../../common/validation.js';
import { Type } from '../../engine/kernels/lwes-types.js';
import {
  ADDRESS_OFFSET,
  ADDRESS_TYPE_OFFSET,
  MICROS_OFFSET,
  PORT_OFFSET,
  TIME_OFFSET,
} from '../../engine/kernels/record.js';

export const ENTRY_HEADER_BYTES = 22;
const ENTRY_TIME_OFFSET = 2;
const ENTRY_ADDRESS_OFFSET = 10;
const ENTRY_PORT_OFFSET = 14;
const ENTRY_SITE_OFFSET = 16;
const ENTRY_ZERO_OFFSET = 18;
/** A converted record stores the site id in the address bytes that IPv4 does not use. */
export const SITE_OFFSET = ADDRESS_OFFSET + 4;

/** The C and Erlang journallers reverse the sender's address, and the Java one does not. Files do not record which. */
export const ADDRESS_ORDERS = ['reversed', 'network'] as const;
export type AddressOrder = (typeof ADDRESS_ORDERS)[number];

export function isReversed(order: AddressOrder = 'reversed'): boolean {
  return checkChoice('addressOrder', order, ADDRESS_ORDERS) === 'reversed';
}

/** A crash can leave zeros in a file, which would otherwise read as empty datagrams from 1970. */
const isZeroFilled = (bytes: DataView, offset: number): boolean =>
  bytes.getUint16(offset) === 0 && bytes.getBigUint64(offset + ENTRY_TIME_OFFSET) === 0n;

export const isEntryHeader = (bytes: DataView, offset: number): boolean =>
  bytes.getUint32(offset + ENTRY_ZERO_OFFSET) === 0 && !isZeroFilled(bytes, offset);

/** Rewrites an entry's header as a record's. The two must not overlap. */
export function toRecordHeader(bytes: DataView, entry: number, record: number, reversed: boolean): void {
  bytes.setUint16(record, bytes.getUint16(entry));
  bytes.setUint16(record + PORT_OFFSET, bytes.getUint16(entry + ENTRY_PORT_OFFSET));
  bytes.setUint32(record + TIME_OFFSET, bytes.getUint32(entry + ENTRY_TIME_OFFSET));
  bytes.setUint32(record + TIME_OFFSET + 4, bytes.getUint32(entry + ENTRY_TIME_OFFSET + 4));
  bytes.setUint32(record + MICROS_OFFSET, 0);
  bytes.setUint8(record + ADDRESS_TYPE_OFFSET, Type.IP_ADDR);
  bytes.setUint32(record + ADDRESS_OFFSET, bytes.getUint32(entry + ENTRY_ADDRESS_OFFSET, !reversed));
  bytes.setUint16(record + SITE_OFFSET, bytes.getUint16(entry + ENTRY_SITE_OFFSET));
}

/** The settings for an entry header that a record does not contain. */
export interface EntryOptions {
  reversed: boolean;
  siteId: number;
}

/** An entry has a 4-byte address field, so an IPv6 sender is written as 0.0.0.0. */
export function toEntryHeader(
  from: DataView,
  record: number,
  to: DataView,
  entry: number,
  options: EntryOptions,
): void {
  const isV4 = from.getUint8(record + ADDRESS_TYPE_OFFSET) === Type.IP_ADDR;
  to.setUint16(entry, from.getUint16(record));
  to.setUint32(entry + ENTRY_TIME_OFFSET, from.getUint32(record + TIME_OFFSET));
  to.setUint32(entry + ENTRY_TIME_OFFSET + 4, from.getUint32(record + TIME_OFFSET + 4));
  to.setUint32(entry + ENTRY_ADDRESS_OFFSET, isV4 ? from.getUint32(record + ADDRESS_OFFSET, !options.reversed) : 0);
  to.setUint16(entry + ENTRY_PORT_OFFSET, from.getUint16(record + PORT_OFFSET));
  to.setUint16(entry + ENTRY_SITE_OFFSET, options.siteId);
  to.setUint32(entry + ENTRY_ZERO_OFFSET, 0);
}
