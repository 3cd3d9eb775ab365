import { describeValue } from '../../common/validation.js';
import type { TypeName } from '../attribute-types.js';
import type { LwesScalar } from '../values.js';
import type { Position } from './errors.js';

/** The declaration of one attribute in a schema. */
export interface Declaration {
  readonly type: TypeName;
  readonly required: boolean;
  readonly nullable: boolean;
  readonly maxElements?: number;
  /** The maximum UTF-8 length of a string, or of each string in an array. */
  readonly maxBytes?: number;
  readonly default?: LwesScalar | readonly LwesScalar[];
  readonly position: Position;
}

/** Returns a description if `value` exceeds `maxElements` or `maxBytes`. */
export function findSizeViolation({ maxElements, maxBytes }: Declaration, value: unknown): string | undefined {
  if (maxElements !== undefined && typeof value === 'object') {
    const count = (value as ArrayLike<unknown> | null)?.length ?? 0;
    if (count > maxElements) return `has ${count} elements, more than the limit of ${maxElements}`;
  }
  if (maxBytes === undefined) return undefined;
  const isLong = (text: unknown) => typeof text === 'string' && Buffer.byteLength(text) > maxBytes;
  const hasLongText = Array.isArray(value) ? value.some(isLong) : isLong(value);
  return hasLongText ? `has a string of more than ${maxBytes} bytes` : undefined;
}

export const formatAttributeError = (key: string, reason: string): string =>
  `The attribute ${describeValue(key)} ${reason}`;
