export const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

/** Converts integers beyond 2^53, `NaN` and the infinities to strings, which JSON holds without loss. */
export function toJsonNumber(value: number | bigint): number | string {
  const isExact = typeof value === 'bigint' ? Number.isSafeInteger(Number(value)) : Number.isFinite(value);
  return isExact ? Number(value) : String(value);
}

/** Marks a JSON number as a bigint, as in `5E0`. It is valid JSON, and no other number is serialized with it. */
export const BIGINT_SUFFIX = 'E0';
