import { ArgumentError } from '../common/errors.js';
import { checkKeys, checkOptional, createArgumentError, describeValue } from '../common/validation.js';
import type { Engine } from '../engine/engine.js';
import { PatternTable } from './pattern-table.js';
import { type AddressLimits, createSyntax, LIMIT_KEYS, type Syntax } from './syntax.js';

export interface MatcherOptions extends AddressLimits {
  /** Splits a topic into segments. Default `.`. */
  separator?: string;
  /** The wildcard for exactly one segment. Default `?`. */
  one?: string;
  /** The wildcard for zero or more segments. Default `*`. */
  many?: string;
  /** Whether `one` matches an empty segment. Default true. */
  oneMatchesEmpty?: boolean;
  /** Whether text that starts with `[` is a terminal. By default it is, unless `separator` is changed. */
  terminals?: boolean;
}

/** The router's trie as a standalone map from patterns to values. */
export interface Matcher<T = unknown> {
  /** Adding the same pair twice makes it match twice. */
  add(pattern: string, value: T): this;
  /** Removes one occurrence of the pair or, without `value`, all values of `pattern`. Returns whether any existed. */
  remove(pattern: string, value?: T): boolean;
  /** A new array of the values of every matching pattern. One pattern's values are together, oldest first. */
  match(address: string): T[];
  clear(): void;
  /** The number of pairs. */
  readonly size: number;
  /** The number of trie nodes, which is 0 for an empty matcher. */
  readonly nodeCount: number;
}

const KEYS = ['separator', 'one', 'many', 'oneMatchesEmpty', 'terminals', ...LIMIT_KEYS];

/** Applies the defaults and checks the options. */
export function parseMatcherOptions(options: MatcherOptions): Syntax {
  checkKeys('createMatcher', options, KEYS);
  const defaults = createSyntax(options);
  const { separator = defaults.separator, one = defaults.one, many = defaults.many } = options;
  const { oneMatchesEmpty = true, terminals = separator === defaults.separator } = options;
  for (const [name, text] of Object.entries({ separator, one, many })) {
    if (typeof text !== 'string' || !/^\P{Surrogate}+$/u.test(text)) {
      throw createArgumentError(name, 'a non-empty string with no lone surrogate', text);
    }
  }
  if (one === many || one.includes(separator) || many.includes(separator)) {
    const actual = describeValue({ separator, one, many });
    throw new ArgumentError(
      `The wildcards one and many must differ and must not contain separator; received ${actual}`,
    );
  }
  checkOptional('oneMatchesEmpty', oneMatchesEmpty, 'boolean');
  checkOptional('terminals', terminals, 'boolean');
  return { ...defaults, separator, one, many, oneMatchesEmpty, terminals };
}

/** Returns `createMatcher` for `engine`. */
export function matcherFactory(engine: Engine): <T = unknown>(options?: MatcherOptions) => Matcher<T> {
  return (options = {}) => new PatternTable(engine, parseMatcherOptions(options));
}
