// Tables of many small records store each field in a typed array indexed by id, which the garbage collector does not
// scan.

/** Ids start at 1, so that a zero-filled array contains no ids. */
export const NONE = 0;

export function growArray<T extends Int32Array | Uint8Array | Float64Array>(array: T, length: number): T {
  const grown = new (array.constructor as new (length: number) => T)(length);
  grown.set(array);
  return grown;
}
