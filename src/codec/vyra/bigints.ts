// JSON and plain CBOR have one integer type, so a header records which integers were bigints.
import type { Envelope } from './envelope.js';

/** Lists the indexes, among the payload's numbers in traversal order, of the bigints that are safe integers. */
const BIGINTS_HEADER = 'hotrail-bigints';

/** Returns a number if `integer` is a safe integer. */
export const narrowInteger = (integer: bigint): number | bigint =>
  Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;

/** Builds `BIGINTS_HEADER` while a payload is written. */
export class BigintRecorder {
  /** The writer increments it for each number. */
  numberCount = 0;
  private indexes = '';

  recordBigint(integer: bigint): void {
    if (narrowInteger(integer) !== integer) this.indexes += `,${this.numberCount++}`;
  }

  /** Returns `headers` itself if no bigint needs the header. */
  addHeader(headers: Envelope['headers']): Envelope['headers'] {
    return this.indexes === '' ? headers : { ...headers, [BIGINTS_HEADER]: this.indexes.slice(1) };
  }
}

/** Removes `BIGINTS_HEADER`, and converts the numbers that it lists to bigints in place. */
export function restoreBigints(envelope: Envelope): Envelope {
  const list = envelope.headers[BIGINTS_HEADER];
  if (list === undefined) return envelope;
  delete envelope.headers[BIGINTS_HEADER];
  const bigintIndexes = new Set(list.split(',').map(Number));
  let numberCount = 0;
  const restoreValue = (value: unknown): unknown => {
    if (typeof value === 'number') return bigintIndexes.has(numberCount++) ? BigInt(value) : value;
    if (typeof value !== 'object' || value === null || value instanceof Buffer) return value;
    const members = value as Record<string, unknown>;
    for (const key of Object.keys(members)) members[key] = restoreValue(members[key]);
    return value;
  };
  envelope.payload = restoreValue(envelope.payload);
  return envelope;
}
