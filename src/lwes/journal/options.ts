import { checkInteger, checkKeys, checkOptional } from '../../common/validation.js';
import { type AddressOrder, type EntryOptions, isReversed } from './format.js';

export interface JournalOptions {
  /** Default: whether the path ends in `.gz`. */
  gzip?: boolean;
  /** `'network'` for the Java journal reader. Default `'reversed'`. */
  addressOrder?: AddressOrder;
  /** The site id of records without one. Default 1. */
  siteId?: number;
  /** Rotates before a file would exceed this many uncompressed bytes. */
  rotateBytes?: number;
  /** Starts a new file whenever the Unix time is a multiple of this. */
  rotateSeconds?: number;
  /** Starts a new file after each event of this name, such as `Command::Rotate`. */
  rotateEvent?: string;
  /** Called with the path of each rotated file. */
  onRotate?(path: string): void;
  /** Called as soon as a write fails. `write`, `flush` and `close` then throw the same error. */
  onError?(error: Error): void;
}

export interface JournalSettings extends EntryOptions, Pick<JournalOptions, 'rotateSeconds' | 'onRotate' | 'onError'> {
  gzip: boolean;
  rotates: boolean;
  rotateBytes: number;
  /** The length byte and name that start a `rotateEvent` datagram. */
  rotatePrefix: Buffer | undefined;
}

const TYPES = { gzip: 'boolean', rotateEvent: 'string', onRotate: 'function', onError: 'function' } as const;
const KEYS = ['addressOrder', 'siteId', 'rotateBytes', 'rotateSeconds', ...Object.keys(TYPES)];
const MAX_ROTATE_SECONDS = 7 * 86_400;

export function parseOptions(path: string, options: JournalOptions): JournalSettings {
  checkKeys('createJournal', options, KEYS);
  for (const [key, type] of Object.entries(TYPES)) checkOptional(key, options[key as keyof typeof TYPES], type);
  const { rotateBytes, rotateSeconds, rotateEvent } = options;
  if (rotateSeconds !== undefined) checkInteger('rotateSeconds', rotateSeconds, 1, MAX_ROTATE_SECONDS);
  const name = rotateEvent === undefined ? undefined : Buffer.from(rotateEvent);
  return {
    ...options,
    gzip: options.gzip ?? path.endsWith('.gz'),
    reversed: isReversed(options.addressOrder),
    siteId: checkInteger('siteId', options.siteId ?? 1, 0, 65_535),
    rotates: (rotateBytes ?? rotateSeconds ?? rotateEvent) !== undefined,
    rotateBytes: rotateBytes === undefined ? Infinity : checkInteger('rotateBytes', rotateBytes, 1),
    rotatePrefix: name && Buffer.of(checkInteger('The length of rotateEvent', name.length, 1, 255), ...name),
  };
}
