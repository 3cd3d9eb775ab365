/**
 * A record is a receipt header followed by a datagram; a batch is a concatenation of records. The header is
 * big-endian and encodes its fields as LWES values, so the receipt attributes are decoded like any others.
 *
 *      0  u16    datagram length
 *      2  u16    sender port
 *      4  int64  receipt time, Unix milliseconds
 *     12  u16    microseconds past that millisecond
 *     14  u8     LWES type of the address: ip_addr, IPV6, or 0 if the record has no receipt
 *     15  u8     zero
 *     16  16 B   sender address
 */
import { Type } from './lwes-types.js';

export const HEADER_BYTES = 32;
export const PORT_OFFSET = 2;
export const TIME_OFFSET = 4;
export const MICROS_OFFSET = 12;
export const ADDRESS_TYPE_OFFSET = 14;
export const ADDRESS_OFFSET = 16;

export const MAX_DATAGRAM_BYTES = 65_535;
/** The maximum size of a batch that a receiver returns or a selector accepts. Any single record fits. */
export const BATCH_BYTES = 128 * 1024;

export interface Receipt {
  /** Unix microseconds. */
  time: number;
  /** 4 or 16 bytes, in network order. */
  address: ArrayLike<number>;
  port: number;
}

export function getRecordLength(batch: Uint8Array, offset: number): number {
  return HEADER_BYTES + ((batch[offset] << 8) | batch[offset + 1]);
}

/** Unix microseconds. */
export function readReceiptTime(batch: Uint8Array, offset: number): number {
  let millis = 0;
  for (let i = offset + TIME_OFFSET + 2; i < offset + MICROS_OFFSET; i++) millis = millis * 256 + batch[i];
  return millis * 1000 + ((batch[offset + MICROS_OFFSET] << 8) | batch[offset + MICROS_OFFSET + 1]);
}

/** Writes the low 16 bits of `value`, without the range checks of Buffer's write methods. */
function writeUint16(batch: Uint8Array, offset: number, value: number): void {
  batch[offset] = value >> 8;
  batch[offset + 1] = value;
}

export function writeHeader(batch: Buffer, offset: number, length: number, receipt?: Receipt): void {
  for (let i = offset; i < offset + HEADER_BYTES; i += 2) writeUint16(batch, i, 0);
  writeUint16(batch, offset, length);
  if (!receipt) return;
  const { time, address, port } = receipt;
  const millis = Math.floor(time / 1000);
  writeUint16(batch, offset + PORT_OFFSET, port);
  writeUint16(batch, offset + TIME_OFFSET + 2, millis / 2 ** 32);
  writeUint16(batch, offset + TIME_OFFSET + 4, millis >>> 16);
  writeUint16(batch, offset + TIME_OFFSET + 6, millis);
  writeUint16(batch, offset + MICROS_OFFSET, time - millis * 1000);
  const isV4 = address.length === 4;
  batch[offset + ADDRESS_TYPE_OFFSET] = isV4 ? Type.IP_ADDR : Type.IPV6;
  for (let i = 0; i < address.length; i++) batch[offset + ADDRESS_OFFSET + i] = address[isV4 ? 3 - i : i];
}

/** Returns the offset after the record. */
export function writeRecord(batch: Buffer, offset: number, datagram: Uint8Array, receipt?: Receipt): number {
  writeHeader(batch, offset, datagram.length, receipt);
  batch.set(datagram, offset + HEADER_BYTES);
  return offset + HEADER_BYTES + datagram.length;
}

export function packBatch(datagrams: readonly Uint8Array[], receipt?: Receipt): Buffer {
  const batch = Buffer.allocUnsafe(datagrams.reduce((sum, datagram) => sum + HEADER_BYTES + datagram.length, 0));
  let offset = 0;
  for (const datagram of datagrams) offset = writeRecord(batch, offset, datagram, receipt);
  return batch;
}
