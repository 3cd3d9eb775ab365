// Builds topics from a source's prefix and untrusted input.

import { createArgumentError } from '../common/validation.js';
import { isTerminal } from './syntax.js';

/** An empty or wildcard segment, a control character, or an unpaired surrogate. */
const INVALID_PART = /(?:^|\.)[*?]?(?:\.|$)|[\p{Cc}\p{Cs}]/u;

/** Appends the dotted segments `suffix` to `prefix`, which may be empty. `name` identifies `suffix` in an error. */
export function appendSegments(prefix: string, suffix: unknown, name: string): string {
  if (typeof suffix === 'string' && !INVALID_PART.test(suffix) && !isTerminal(suffix)) {
    return prefix === '' ? suffix : `${prefix}.${suffix}`;
  }
  const expected = 'a dotted topic with no empty or wildcard segment, control character or leading [';
  throw createArgumentError(name, expected, suffix);
}

/** Returns the top-level field `topicField` of `value` as text. Throws unless it is a string, a number or a boolean. */
export function getTopicField(value: unknown, topicField: string): string {
  const hasField = typeof value === 'object' && value !== null && Object.hasOwn(value, topicField);
  const field = hasField ? (value as Record<string, unknown>)[topicField] : undefined;
  if (field !== undefined && typeof field !== 'object') return String(field);
  throw createArgumentError(`The topic field '${topicField}'`, 'a string, a number or a boolean', field);
}
