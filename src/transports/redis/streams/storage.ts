// The Redis backend of durable streams.

import { type LogConfig, StreamError, type StreamLog, type StreamStorage } from '../../stream-log.js';
import type { Connections } from '../connection.js';
import type { ServerMonitor } from '../server-monitor.js';
import { StreamCommands } from './commands.js';
import { RedisLog } from './log.js';
import { DELETE, OPEN } from './scripts.js';

export class RedisStreamStorage implements StreamStorage {
  /** The set of stream names. A stream's keys are this text, a colon and its name, which has no colon. */
  private readonly namesKey: string;
  private readonly connections: Connections;
  private readonly monitor: ServerMonitor;

  constructor(prefix: string, connections: Connections, monitor: ServerMonitor) {
    this.namesKey = `${prefix}stream:v1`;
    this.connections = connections;
    this.monitor = monitor;
  }

  async open(name: string, config?: LogConfig): Promise<StreamLog | undefined> {
    const commands = this.createCommands(name);
    const key = `${this.namesKey}:${name}`;
    // The handshake samples the eviction policy, so a command must have succeeded before it is checked.
    await commands.call('exists', [key]);
    const policy = this.monitor.getEvictingPolicy();
    if (policy !== undefined) {
      const reason = `its maxmemory-policy ${policy} can evict the stream; use noeviction or a volatile policy`;
      throw new StreamError('ERR_STREAM_UNSUPPORTED', name, `Redis cannot hold stream '${name}': ${reason}`);
    }
    const fields = Object.entries(config ?? {}).flatMap((field) => (field[1] === undefined ? [] : field));
    const reply = await commands.runScript<(Buffer | null)[]>(OPEN, [key, this.namesKey], [name, ...fields]);
    if (reply[0] === null) return undefined;
    const [id, partitionCount, maxBytes, replicas, metadata] = reply.map((field) => field?.toString() ?? '');
    const stored = { id, partitionCount: Number(partitionCount), maxBytes: Number(maxBytes), metadata };
    this.monitor.markKeysInUse();
    if (config !== undefined && Number(replicas) < 2) this.monitor.checkPersistence(name);
    return new RedisLog(
      name,
      key,
      { ...stored, replicas: Number(replicas) || undefined },
      this.connections,
      this.monitor,
    );
  }

  async list(): Promise<string[]> {
    return (await this.createCommands('*').call<Buffer[]>('smembers', [this.namesKey])).map(String);
  }

  async delete(name: string): Promise<boolean> {
    const keys = [`${this.namesKey}:${name}`, this.namesKey];
    return (await this.createCommands(name).runScript<number>(DELETE, keys, [name])) === 1;
  }

  async close(): Promise<void> {}

  private createCommands(name: string): StreamCommands {
    return new StreamCommands(this.connections.getCommandConnection(), name);
  }
}
