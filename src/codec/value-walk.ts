import { describeValue } from '../common/validation.js';
import { SerializationError } from './errors.js';

/** The nesting limit, low enough that no decoder overflows its stack. */
export const MAX_DEPTH = 256;

/** Thrown while a value is traversed. Each container appends its key during unwinding, so success costs nothing. */
export class Rejection {
  readonly path: (string | number)[] = [];
  constructor(readonly reason: string) {}
}

export function rejectValue(value: unknown): never {
  if (typeof value !== 'object' || value === null) {
    throw new Rejection(typeof value === 'function' ? 'is a function' : `is ${describeValue(value)}`);
  }
  throw new Rejection(`is an instance of ${Object.getPrototypeOf(value)?.constructor?.name || 'a class'}`);
}

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw new Rejection(`contains itself, or is nested more than ${MAX_DEPTH} deep`);
}

export function addPathKey(key: string | number, error: unknown): unknown {
  if (error instanceof Rejection) error.path.push(key);
  return error;
}

/** Converts a Rejection to a SerializationError, and returns any other error unchanged. */
export function toSerializationError(error: unknown, supportedTypes: string, subject = 'value'): unknown {
  if (!(error instanceof Rejection)) return error;
  const accessors = error.path.toReversed().map((key) => `[${describeValue(key)}]`);
  return new SerializationError(`${subject}${accessors.slice(0, 8).join('')} ${error.reason}; ${supportedTypes}`);
}

/** Also true of plain objects from another realm, such as a `vm` context. */
export function isPlainObject(value: object): value is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null || prototype === Object.prototype) return true;
  return Object.getPrototypeOf(prototype) === null && Object.hasOwn(prototype, 'isPrototypeOf');
}
