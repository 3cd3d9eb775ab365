import { LimitError } from '../common/errors.js';
import { checkInteger, checkKeys, checkName, createArgumentError, isObject } from '../common/validation.js';
import type { JobResult } from './threads/jobs.js';
import type { Filter, FilterLimits } from './types.js';

export type Limits = Required<FilterLimits>;

export const DEFAULT_LIMITS: Limits = {
  maxFilters: 64,
  maxPatternBytes: 1024,
  maxTableBytes: 16 * 2 ** 20,
  maxCompileMs: 10_000,
  maxMatchMs: 1000,
};

/** The heap limit of each filter thread. */
export const MAX_HEAP_MIB = 256;

const LIMIT_NAMES = Object.keys(DEFAULT_LIMITS) as (keyof Limits)[];
export const PATTERN_KEYS = ['name', 'value'] as const;

export function parseLimits(overrides: FilterLimits, defaults: Limits): Limits {
  checkKeys('the filter compiler', overrides, LIMIT_NAMES);
  const limits = { ...defaults };
  for (const name of LIMIT_NAMES) limits[name] = checkInteger(name, overrides[name] ?? defaults[name], 1, 2 ** 31 - 1);
  return limits;
}

/** Returns a validated copy, so that the caller may modify `filters` during compilation. */
export function parseFilters(filters: unknown, limits: Pick<Limits, 'maxFilters' | 'maxPatternBytes'>): Filter[] {
  const { maxFilters, maxPatternBytes } = limits;
  if (!Array.isArray(filters)) throw createArgumentError('filters', 'an array', filters);
  if (filters.length > maxFilters) {
    throw new LimitError('maxFilters', `filters has ${filters.length} entries; the maximum is ${maxFilters}`);
  }
  const checkPattern = (path: string, value: unknown): string => {
    const pattern = checkName(path, value);
    const byteCount = Buffer.byteLength(pattern);
    if (byteCount <= maxPatternBytes) return pattern;
    throw new LimitError('maxPatternBytes', `${path} has ${byteCount} bytes; the maximum is ${maxPatternBytes}`);
  };
  return Array.from(filters, (filter: unknown, index) => {
    const path = `filters[${index}]`;
    if (!isObject(filter)) throw createArgumentError(path, 'an object with name, attribute and value', filter);
    return {
      name: checkPattern(`${path}.name`, filter.name),
      attribute: checkName(`${path}.attribute`, filter.attribute),
      value: checkPattern(`${path}.value`, filter.value),
    };
  });
}

/** Creates the error for a job that exceeded its time or memory limit. `operation` begins the message. */
export function createResourceError(
  outcome: JobResult<unknown>['outcome'],
  operation: string,
  limit: keyof Limits,
  limits: Limits,
): LimitError {
  return outcome === 'memory'
    ? new LimitError('filter memory', `${operation} exceeded ${MAX_HEAP_MIB} MiB of heap; use a simpler pattern`)
    : new LimitError(limit, `${operation} exceeded ${limits[limit]} ms; use a simpler pattern`);
}
