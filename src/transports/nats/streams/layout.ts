// The names and formats that a stream has on the server. docs/nats.md describes them.

import { createHash } from 'node:crypto';
import { type LogConfig, StreamError } from '../../stream-log.js';

const LAYOUT_VERSION = 1;

/** Returns `length` base64url characters that identify `text`. */
export const hashText = (text: string, length: number): string =>
  createHash('sha256').update(text).digest('base64url').slice(0, length);

/** JetStream names and subject tokens cannot contain dots. */
export const encodeName = (name: string): string => name.replaceAll('.', '~');
export const decodeName = (token: string): string => token.replaceAll('~', '.');

/** The start of the name of every JetStream stream under the subject token `root`. */
export const getNamePrefix = (root: string): string => `hotrail_${hashText(root, 8)}_`;

export const getDocumentStream = (root: string, name: string): string => `${getNamePrefix(root)}D_${encodeName(name)}`;

export const ID_HASH_LENGTH = 12;

/** The name of a stream's record stream, without the hash of its `id`. */
export const getRecordStreamPrefix = (root: string, name: string): string =>
  `${getNamePrefix(root)}R_${encodeName(name)}_`;

/** The JetStream streams and subject prefixes of one stream. A later stream of that name shares only `documentStream`. */
export interface Layout {
  readonly name: string;
  readonly documentStream: string;
  readonly recordStream: string;
  readonly recordPrefix: string;
  readonly noticePrefix: string;
  readonly documentPrefix: string;
  readonly checkpointPrefix: string;
}

export function createLayout(root: string, name: string, id: string): Layout {
  const idHash = hashText(id, ID_HASH_LENGTH);
  const base = `${root}.stream.${encodeName(name)}.${idHash}`;
  return {
    name,
    documentStream: getDocumentStream(root, name),
    recordStream: getRecordStreamPrefix(root, name) + idHash,
    recordPrefix: `${base}.rec.`,
    noticePrefix: `${base}.new.`,
    documentPrefix: `${base}.doc.`,
    checkpointPrefix: `${base}.end.`,
  };
}

export const serializeConfig = (config: LogConfig): string => JSON.stringify({ version: LAYOUT_VERSION, ...config });

export function parseConfig(name: string, description = ''): LogConfig {
  try {
    const { version, ...config } = JSON.parse(description);
    if (version !== LAYOUT_VERSION) throw new RangeError(`layout version is ${version}, expected ${LAYOUT_VERSION}`);
    return { ...config, maxBytes: config.maxBytes ?? Infinity };
  } catch (cause) {
    const message = `Stream '${name}' has an unreadable JetStream description: ${(cause as Error).message}`;
    throw new StreamError('ERR_STREAM_CORRUPT', name, message, { cause });
  }
}
