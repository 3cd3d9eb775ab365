import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { TransportError } from '../errors.js';
import type { QueueReader, Taken } from '../transport.js';
import { type Connection, type Connections, RETRY_DELAY_MS } from './connection.js';
import { hasReplyCode, isUnknownCommand } from './errors.js';

/** Short, because Redis will pop into a dead connection for as long as it is blocked. */
export const BLOCK_TIMEOUT_SECONDS = 1;
const STOP_TIMEOUT_MS = BLOCK_TIMEOUT_SECONDS * 1000 + 500;
/** RPUSH that also works over `maxmemory`, because the script's first write is a (no-op) removal. */
const FORCE_PUSH_SCRIPT = `redis.call('RPOP', KEYS[1], 0) return redis.call('RPUSH', KEYS[1], ARGV[1])`;

class PoppedElement implements Taken {
  constructor(
    readonly bytes: Buffer,
    private readonly key: Buffer,
    private readonly connections: Connections,
  ) {}

  giveBack(): void {
    const { connections, key, bytes } = this;
    const connection = connections.getCommandConnection();
    const returned = connection
      .call('rpush', [key, bytes])
      .catch((error) => {
        if (!hasReplyCode(error, 'OOM')) throw error;
        return connection.call('eval', [FORCE_PUSH_SCRIPT, 1, key, bytes]);
      })
      .catch((cause) => {
        const message = `A request could not be returned to ${describeValue(`${key}`)} and may be lost: ${getErrorMessage(cause)}`;
        connections.report(new TransportError(message, { cause }));
      });
    connections.delayClose(returned);
  }
}

/** Pops from lists on a dedicated blocking connection. Redis keeps no copy of a popped element. */
export class ListReader implements QueueReader {
  readonly ready: Promise<void>;
  private readonly connection: Connection;
  /** A push here ends the wait, without the permission for CLIENT UNBLOCK. */
  private readonly wakeKey: string;
  private supportsBlmpop = true;
  private isBlocked = false;
  private isStopped = false;
  private stopTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly connections: Connections,
    private readonly keys: string[],
  ) {
    this.connection = connections.open();
    this.ready = this.connection.waitUntilReady();
    this.wakeKey = `${keys[0]}:wake:${randomUUID()}`;
  }

  async take(maxCount: number): Promise<Taken[]> {
    if (!this.connection.isReady) await this.connection.waitUntilReady();
    if (this.isStopped) return [];
    // Redis pops from the first non-empty list, so the keys are rotated to prevent starvation.
    this.keys.push(this.keys.shift() as string);
    this.isBlocked = true;
    try {
      const reply = await this.pop([this.wakeKey, ...this.keys], maxCount);
      if (reply === null || (this.isStopped && reply[0].toString() === this.wakeKey)) return [];
      const [key, popped] = reply;
      return (Array.isArray(popped) ? popped : [popped]).map(
        (bytes) => new PoppedElement(bytes, key, this.connections),
      );
    } catch (error) {
      if (this.supportsBlmpop && isUnknownCommand(error)) {
        this.supportsBlmpop = false;
      } else if (!this.isStopped) {
        if (error instanceof TransportError) this.connections.report(error);
        await sleep(RETRY_DELAY_MS);
      }
      return [];
    } finally {
      this.isBlocked = false;
    }
  }

  stop(): void {
    if (this.isStopped) return;
    this.isStopped = true;
    if (!this.isBlocked) {
      this.close();
      return;
    }
    this.connections.getCommandConnection().callAndForget('lpush', [this.wakeKey, '']);
    this.connections.getCommandConnection().callAndForget('pexpire', [this.wakeKey, STOP_TIMEOUT_MS]);
    this.stopTimer = setTimeout(() => this.close(), STOP_TIMEOUT_MS).unref();
  }

  close(): void {
    clearTimeout(this.stopTimer);
    this.connections.release(this.connection);
  }

  /** BLMPOP requires Redis 7. */
  private pop(keys: string[], maxCount: number): Promise<[key: Buffer, popped: Buffer[] | Buffer] | null> {
    if (!this.supportsBlmpop) return this.connection.call('brpop', [...keys, BLOCK_TIMEOUT_SECONDS]);
    return this.connection.call('blmpop', [BLOCK_TIMEOUT_SECONDS, keys.length, ...keys, 'RIGHT', 'COUNT', maxCount]);
  }
}
