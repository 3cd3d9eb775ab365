// The option validators of every module. Each throws an `ArgumentError` that names the parameter and its value.

import { inspect } from 'node:util';
import { ArgumentError } from './errors.js';

/** The largest delay that `setTimeout` accepts. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Formats `value` on one short line, with control characters escaped, for an error message. */
export function describeValue(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 5, breakLength: Infinity });
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Excludes iterables such as `Map` and `Headers`, which would be read as an object with no entries. */
export const isDictionary = (value: unknown): value is object => isObject(value) && !(Symbol.iterator in value);

/** Creates the error for a parameter `name` whose `value` is not what `expected` describes, such as "a string". */
export function createArgumentError(name: string, expected: string, value: unknown): ArgumentError {
  return new ArgumentError(`${name} must be ${expected}, not ${describeValue(value)}`);
}

/** Rejects keys that are not in `knownKeys`, so that a misspelled option does not silently take its default. */
export function checkKeys(owner: string, options: unknown, knownKeys: readonly string[]): void {
  if (!isObject(options)) throw createArgumentError(`The options of ${owner}`, 'an object', options);
  for (const key in options) {
    if (!knownKeys.includes(key)) {
      throw new ArgumentError(`${owner} has no option ${describeValue(key)}; it takes ${knownKeys.join(', ')}`);
    }
  }
}

export function checkInteger(name: string, value: unknown, min: number, max = Number.MAX_SAFE_INTEGER): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  throw createArgumentError(name, `an integer ${range}`, value);
}

export function checkOptional(name: string, value: unknown, type: 'string' | 'boolean' | 'function'): void {
  if (value !== undefined && typeof value !== type) throw createArgumentError(name, `a ${type}`, value);
}

export function checkChoice<Choice extends string>(name: string, value: unknown, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  throw createArgumentError(name, `one of ${choices.join(', ')}`, value);
}

export function checkName(name: string, value: unknown): string {
  if (typeof value === 'string' && value !== '') return value;
  throw createArgumentError(name, 'a string that is not empty', value);
}

export function checkSignal(signal: unknown): void {
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw createArgumentError('signal', 'an AbortSignal', signal);
  }
}

/** Accepts milliseconds, or `Infinity` for no deadline. */
export function checkTimeout(timeout: unknown): number {
  return timeout === Infinity ? timeout : checkInteger('timeout', timeout, 0, MAX_TIMER_MS);
}
