import { isMap, isSet } from 'node:util/types';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';

/**
 * A structured clone turns a Buffer into a Uint8Array but preserves identity, so `buffers` lists those to convert back.
 */
export interface PackedData {
  readonly value: unknown;
  readonly buffers: readonly Uint8Array[];
}

function findBuffers(data: unknown): Buffer[] {
  const found = new Set([data]);
  for (const value of found) {
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) continue;
    const members = isMap(value) || isSet(value) ? value : Object.values(value);
    for (const member of members) if (typeof member === 'object') found.add(member);
  }
  return [...found].filter((value) => Buffer.isBuffer(value));
}

/** Clones `value` immediately, so that a replacement thread gets the same data as the first one. */
export function packData(value: unknown): PackedData {
  try {
    return structuredClone({ value, buffers: findBuffers(value) });
  } catch (cause) {
    throw new ArgumentError(`data must be cloneable with structuredClone: ${getErrorMessage(cause)}`, {
      cause,
    });
  }
}

export function unpackData({ value, buffers }: PackedData): unknown {
  for (const buffer of buffers) Object.setPrototypeOf(buffer, Buffer.prototype);
  return value;
}
