import { asBuffer } from '../../common/bytes.js';
import { KIND_PREFIXES, type QueueReader, type WorkQueues } from '../transport.js';
import type { Connections } from './connection.js';
import { hasReplyCode } from './errors.js';
import type { Argument } from './handshake.js';
import { LeaseReader } from './lease-reader.js';
import { ListReader } from './list-reader.js';
import type { ServerMonitor } from './server-monitor.js';

export interface QueueSettings {
  readonly prefix: string;
  readonly maxQueueLength: number;
  readonly lease: number;
}

/** One list for each destination: pushed on the left, popped on the right. */
export class RedisQueues implements WorkQueues {
  readonly redelivers = true;
  /** Lists that were at `maxQueueLength` after the last push. Only they cost an LLEN before the next. */
  private readonly fullKeys = new Set<string>();
  private readonly readers = new Set<QueueReader>();

  constructor(
    private readonly connections: Connections,
    private readonly monitor: ServerMonitor,
    private readonly settings: QueueSettings,
  ) {}

  async offer(destination: string, elements: readonly Uint8Array[]): Promise<number> {
    const key = this.getKey(destination);
    this.monitor.markKeysInUse();
    const commands = this.connections.getCommandConnection();
    if (!commands.isReady) return 0;
    let capacity = this.settings.maxQueueLength;
    if (this.fullKeys.has(key)) capacity -= await commands.call<number>('llen', [key]).catch(() => capacity);
    if (capacity <= 0) return 0;
    const args: Argument[] = [key];
    for (let index = 0; index < elements.length && index < capacity; index++) args.push(asBuffer(elements[index]));
    let length: number;
    try {
      length = await commands.call<number>('lpush', args);
    } catch (error) {
      // The server was demoted. The elements are offered again after the reconnection.
      if (hasReplyCode(error, 'READONLY')) return 0;
      throw error;
    }
    this.monitor.queuedCount += args.length - 1;
    if (length >= this.settings.maxQueueLength) this.fullKeys.add(key);
    else this.fullKeys.delete(key);
    return args.length - 1;
  }

  withdraw(destination: string, element: Uint8Array): void {
    this.connections.getCommandConnection().callAndForget('lrem', [this.getKey(destination), -1, asBuffer(element)]);
  }

  open(destinations: readonly string[], { redeliver }: { redeliver: boolean }): QueueReader {
    const { connections, settings, readers } = this;
    this.monitor.markKeysInUse();
    const keys = destinations.map((destination) => this.getKey(destination));
    const reader = redeliver ? new LeaseReader(connections, keys, settings.lease) : new ListReader(connections, keys);
    readers.add(reader);
    return {
      ready: reader.ready,
      take: (maxCount) => reader.take(maxCount),
      stop: () => reader.stop(),
      close: () => readers.delete(reader) && reader.close(),
    };
  }

  close(): void {
    for (const reader of this.readers) {
      reader.stop();
      reader.close();
    }
    this.readers.clear();
  }

  private getKey(destination: string): string {
    return this.settings.prefix + KIND_PREFIXES.REQUEST + destination;
  }
}
