import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Command, Option } from 'commander';
import JSON5 from 'json5';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import { checkKeys, describeValue, isObject } from '../../common/validation.js';
import { RepeatableOption } from '../arguments.js';
import { findDuplicateKey } from './duplicate-key.js';
import type { ServeFlags } from './flags.js';

/** These keys also accept an options object, which the component that uses it validates. */
const OBJECT_KEYS = ['listen', 'http', 'udp', 'stream', 'transport'];
const FILE_ONLY_KEYS = ['topics', 'router'];
const TOP_LEVEL_KEYS = ['name', 'store', 'serializer', 'topics', 'transport'];
const PATH_KEYS = ['store', 'fifo', 'tlsCert', 'tlsKey', 'logFile'];
/** These keys accept a port number as well as an address. */
const PORT_KEYS = ['http', 'udp'];
const SECRET_KEYS = ['token', 'transport'];

function parseFile(path: string): unknown {
  let text: string;
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (cause) {
    const reason = cause instanceof TypeError ? 'it is not UTF-8; save it as UTF-8' : getErrorMessage(cause);
    throw new ArgumentError(`${path} cannot be read: ${reason}`, { cause });
  }
  let file: unknown;
  try {
    file = JSON5.parse(text);
  } catch (cause) {
    throw new ArgumentError(`${path} is not valid ${getErrorMessage(cause)}`, { cause });
  }
  const duplicate = findDuplicateKey(text);
  if (!duplicate) return file;
  throw new ArgumentError(
    `${path}, line ${duplicate.line}: ${describeValue(duplicate.key)} is a duplicate key; use a list for several values`,
  );
}

/** Parses `value` like an argument of `option`; a repeatable option merges it with `previous`. Throws the reason. */
function parseValue(option: Option, value: unknown, previous: unknown, directory: string): unknown {
  const key = option.attributeName();
  if (OBJECT_KEYS.includes(key) && isObject(value))
    return option instanceof RepeatableOption ? [previous ?? [], value].flat() : value;
  if (!option.required && typeof value === 'boolean') {
    if (!option.optional) return value;
    return value && option.presetArg ? parseValue(option, option.presetArg, previous, directory) : value || undefined;
  }
  if (!option.required && !option.optional) throw new Error('It must be true or false.');
  const text = typeof value === 'string' ? value : describeValue(value);
  if (PORT_KEYS.includes(key) && typeof value === 'number') return option.parseArg?.(text, previous);
  const parsed = option.parseArg ? option.parseArg(text, previous) : text;
  if (typeof parsed !== 'number' && (typeof value !== 'string' || value === '')) {
    throw new Error('It must be a non-empty string.');
  }
  return PATH_KEYS.includes(key) ? resolve(directory, text) : parsed;
}

function parseKey(path: string, key: string, value: unknown, option: Option | undefined): unknown {
  const isList = option instanceof RepeatableOption && Array.isArray(value);
  let result: unknown = isList && value.length === 0 ? [] : undefined;
  for (const [index, item] of (isList ? value : [value]).entries()) {
    try {
      if (!option && !isObject(item)) throw new Error('It must be an object.');
      result = option ? parseValue(option, item, result, dirname(path)) : item;
    } catch (cause) {
      const label = `${key}${isList ? `[${index}]` : ''}${SECRET_KEYS.includes(key) ? '' : ` (${describeValue(item)})`}`;
      throw new ArgumentError(`${path}: ${label} is invalid. ${getErrorMessage(cause)}`, { cause });
    }
  }
  return result;
}

/** Returns the flags of `command`, with defaults from its config file, whose keys are the long flags in camel case. */
export function mergeConfigFile(command: Command): ServeFlags {
  const { config: path, ...flags } = command.opts();
  if (path === undefined) return flags as ServeFlags;
  const file = parseFile(path);
  const options = new Map(command.options.map((option) => [option.attributeName(), option]));
  options.delete('config');
  if (!isObject(file)) throw new ArgumentError(`${path} must contain one object, such as { port: 8887 }`);
  checkKeys(path, file, [...options.keys(), ...FILE_ONLY_KEYS]);
  for (const [key, value] of Object.entries(file)) {
    const parsed = parseKey(path, key, value, options.get(key));
    if ((command.getOptionValueSource(key) ?? 'default') === 'default') flags[key] = parsed;
  }
  const misplaced = TOP_LEVEL_KEYS.find((key) => Object.hasOwn(flags.router ?? {}, key));
  if (misplaced) throw new ArgumentError(`${path}: ${misplaced} must be a top-level key, not a key of router`);
  return flags as ServeFlags;
}
