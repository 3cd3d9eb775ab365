// The names of LWES types, and type inference for untyped JavaScript values.
import { isUint8Array } from 'node:util/types';
import { ARRAY, NULLABLE_ARRAY, Type } from '../engine/kernels/lwes-types.js';

/** In the order of their type bytes. */
export const SCALAR_TYPE_NAMES = [
  'uint16',
  'int16',
  'uint32',
  'int32',
  'string',
  'ip_addr',
  'int64',
  'uint64',
  'boolean',
  'byte',
  'float',
  'double',
] as const;

export type ScalarTypeName = (typeof SCALAR_TYPE_NAMES)[number];
export type TypeName = ScalarTypeName | 'long_string' | `${ScalarTypeName}_array` | `nullable_${ScalarTypeName}_array`;

export const TYPE_BYTES = new Map<TypeName, number>([
  ['long_string', Type.LONG_STRING],
  ...SCALAR_TYPE_NAMES.flatMap((name, index): [TypeName, number][] => [
    [name, index + 1],
    [`${name}_array`, ARRAY + index + 1],
    [`nullable_${name}_array`, NULLABLE_ARRAY + index + 1],
  ]),
]);

export const TYPE_NAMES = new Map([...TYPE_BYTES].map(([name, byte]) => [byte, name]));

export const NO_TYPE = 0;
const MAX_INT64 = 2n ** 63n - 1n;

function inferScalar(value: unknown): number {
  if (typeof value === 'number') {
    if ((value | 0) === value) return Object.is(value, -0) ? Type.DOUBLE : Type.INT32;
    return Number.isSafeInteger(value) ? Type.INT64 : Type.DOUBLE;
  }
  if (typeof value === 'string') return Type.STRING;
  if (typeof value === 'boolean') return Type.BOOLEAN;
  if (typeof value === 'bigint') return value > MAX_INT64 ? Type.UINT64 : Type.INT64;
  return NO_TYPE;
}

const WIDENING: number[] = [Type.INT32, Type.INT64, Type.UINT64, Type.DOUBLE];

function inferArray(elements: readonly unknown[]): number {
  let commonType = NO_TYPE;
  let kind = ARRAY;
  for (let i = 0; i < elements.length; i++) {
    const element = elements[i];
    const type = inferScalar(element);
    if (element === null) kind = NULLABLE_ARRAY;
    else if (type === NO_TYPE) return NO_TYPE;
    else if (commonType === NO_TYPE || commonType === type) commonType = type;
    else if (!WIDENING.includes(type) || !WIDENING.includes(commonType)) return NO_TYPE;
    else if (WIDENING.indexOf(type) > WIDENING.indexOf(commonType)) commonType = type;
  }
  // An array that is empty or all null decodes to the same value with any element type.
  return kind + (commonType === NO_TYPE ? Type.STRING : commonType);
}

export function inferType(value: unknown): number {
  if (typeof value !== 'object') return inferScalar(value);
  if (isUint8Array(value)) return ARRAY + Type.BYTE;
  return Array.isArray(value) ? inferArray(value) : NO_TYPE;
}
