import { getErrorMessage } from '../../../common/errors.js';
import { createDeletedError, StreamError, type StreamErrorCode } from '../../stream-log.js';
import type { Connection } from '../connection.js';
import { CommandError, hasReplyCode } from '../errors.js';
import type { Argument } from '../handshake.js';
import type { Script } from './scripts.js';

/** How long a command waits for its connection before it fails as unavailable. */
const CONNECT_TIMEOUT_MS = 2000;
const TRANSIENT_REPLY_CODES = ['LOADING', 'BUSY', 'READONLY', 'MASTERDOWN', 'NOREPLICAS', 'UNBLOCKED'];

function classifyError(error: unknown): StreamErrorCode {
  if (!(error instanceof CommandError) || hasReplyCode(error, ...TRANSIENT_REPLY_CODES))
    return 'ERR_STREAM_UNAVAILABLE';
  return hasReplyCode(error, 'OOM') ? 'ERR_STREAM_FULL' : 'ERR_STREAM_STORAGE';
}

/** Sends the commands of one stream on one connection, and rejects only with a `StreamError`. */
export class StreamCommands {
  readonly connection: Connection;
  private readonly stream: string;

  constructor(connection: Connection, stream: string) {
    this.connection = connection;
    this.stream = stream;
  }

  async call<Reply>(command: string, args: Argument[], sizeBytes?: number): Promise<Reply> {
    const { connection, stream } = this;
    if (!connection.isReady) await connection.waitUntilReady(CONNECT_TIMEOUT_MS);
    try {
      return await connection.call<Reply>(command, args, sizeBytes);
    } catch (cause) {
      if (hasReplyCode(cause, 'DELETED')) throw createDeletedError(stream);
      throw new StreamError(classifyError(cause), stream, `Stream '${stream}': ${getErrorMessage(cause)}`, { cause });
    }
  }

  async runScript<Reply>(script: Script, keys: string[], args: Argument[], sizeBytes?: number): Promise<Reply> {
    try {
      return await this.call<Reply>('evalsha', [script.sha, keys.length, ...keys, ...args], sizeBytes);
    } catch (error) {
      if (!hasReplyCode((error as Error).cause, 'NOSCRIPT')) throw error;
      return this.call<Reply>('eval', [script.source, keys.length, ...keys, ...args], sizeBytes);
    }
  }
}
