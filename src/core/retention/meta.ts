import { ArgumentError } from '../../common/errors.js';
import {
  checkInteger,
  checkOptional,
  createArgumentError,
  describeValue,
  isDictionary,
} from '../../common/validation.js';

/** The declaration of a topic. Only `retain` and `persistent` have an effect; other keys are stored unchanged. */
export interface Meta {
  /** How many values to keep. Default 1. */
  readonly retain?: number;
  /** Whether meta and values are kept in the store. */
  readonly persistent?: boolean;
  readonly [key: string]: unknown;
}

export interface TopicInfo {
  readonly topic: string;
  readonly meta: Meta;
}

const MAX_RETAIN = 2 ** 30;
/** A misspelled setting would be accepted as a descriptive key, and the values that it should retain would be lost. */
const SETTINGS = [
  { name: 'retain', type: 'number', spellings: /^retain(ed|s)?$/i },
  { name: 'persistent', type: 'boolean', spellings: /^persist(ed|s|[ae]nt|[ae]nce)?$/i },
];

export function checkMeta(topic: string, meta: Meta): void {
  const owner = describeValue(topic);
  if (!isDictionary(meta)) throw createArgumentError(`The meta of ${owner}`, 'a plain object', meta);
  if (meta.retain !== undefined) checkInteger(`retain of ${owner}`, meta.retain, 0, MAX_RETAIN);
  checkOptional(`persistent of ${owner}`, meta.persistent, 'boolean');
  for (const { name, type, spellings: variants } of SETTINGS) {
    if (meta[name] !== undefined) continue;
    const key = Object.keys(meta).find((key) => key !== name && typeof meta[key] === type && variants.test(key));
    if (key !== undefined) throw new ArgumentError(`${describeValue(key)} of ${owner} is not a setting; use ${name}`);
  }
}

/**
 * `meta` replaces `previous`, except that an omitted `retain` or `persistent` keeps its value, so that no data is
 * deleted.
 */
export function mergeMeta(previous: Meta | undefined, meta: Meta): Meta {
  const { retain = previous?.retain, persistent = previous?.persistent, ...descriptive } = meta;
  return { ...descriptive, ...(retain !== undefined && { retain }), ...(persistent !== undefined && { persistent }) };
}
