import {
  type Cursor,
  createFullError,
  type LogConfig,
  type NewRecord,
  type RangeSize,
  type ReadOptions,
  type StoredRecord,
  StreamError,
  type StreamLog,
  type VersionedDocument,
} from '../../stream-log.js';
import type { Connections } from '../connection.js';
import { hasReplyCode } from '../errors.js';
import type { Argument } from '../handshake.js';
import type { ServerMonitor } from '../server-monitor.js';
import { AppendWatcher } from './append-watcher.js';
import { StreamCommands } from './commands.js';
import * as scripts from './scripts.js';

const REPLICATION_TIMEOUT_MS = 1000;

type RangeReply = [id: Buffer, fields: [name: Buffer, record: Buffer]][];
/** What `scripts.SELECT` returns for one cursor. */
type SelectReply = [selection: number[], isEnd: 0 | 1, range?: RangeReply];

const toArguments = (cursors: readonly Cursor[]): Argument[] =>
  cursors.flatMap(({ partition, position }) => [partition, position]);
const getAppendTime = (position: number): number => Math.floor(position / 1000);

/** One stream on Redis: a Redis stream of records and a sorted-set index for each partition. */
export class RedisLog implements StreamLog {
  readonly maxRecordBytes = 32 << 20;
  readonly prefersCompression = true;
  config: LogConfig;
  private readonly name: string;
  private readonly key: string;
  private readonly connections: Connections;
  private readonly monitor: ServerMonitor;
  private readonly commands: StreamCommands;
  /** Opened by the first append. WAIT blocks a connection, and large records would delay other commands. */
  private appendCommands: StreamCommands | undefined = undefined;
  /** The socket of `appendCommands` on which WAIT has succeeded. */
  private replicatedSocket: unknown = undefined;
  private watcher: AppendWatcher | undefined = undefined;

  constructor(name: string, key: string, config: LogConfig, connections: Connections, monitor: ServerMonitor) {
    this.name = name;
    this.key = key;
    this.config = config;
    this.connections = connections;
    this.monitor = monitor;
    this.commands = new StreamCommands(connections.getCommandConnection(), name);
  }

  async append(writerId: string, sequence: number, records: readonly NewRecord[]): Promise<void> {
    const { name, config, connections } = this;
    this.appendCommands ??= new StreamCommands(connections.open(), name);
    const commands = this.appendCommands;
    const args = records.flatMap(({ partition, messageCount, bytes }) => [partition, messageCount, bytes]);
    await commands
      .runScript(scripts.APPEND, [this.key], [config.id, writerId, sequence, ...args], Infinity)
      .catch((error) => {
        throw hasReplyCode(error.cause, 'FULL') ? createFullError(name, config.maxBytes) : error;
      });
    const replicaCount = (config.replicas ?? 1) - 1;
    if (replicaCount > 0) {
      const { stream: socket } = commands.connection.client;
      const confirmedCount = await commands.call<number>('wait', [replicaCount, REPLICATION_TIMEOUT_MS]);
      // WAIT covers only the writes of its own socket.
      if (confirmedCount < replicaCount || commands.connection.client.stream !== socket) {
        const message = `Stream '${name}': ${confirmedCount} of ${replicaCount} Redis replicas confirmed an append`;
        throw new StreamError('ERR_STREAM_UNAVAILABLE', name, message);
      }
      // Until a primary has had a replica its offset is 0, which a replica that is still loading already satisfies.
      // The repeated call stores nothing, but makes a write that the replica has to acknowledge.
      if (this.replicatedSocket !== socket) {
        this.replicatedSocket = socket;
        return this.append(writerId, sequence, records);
      }
    }
    for (const { messageCount } of records) this.monitor.queuedCount += messageCount;
  }

  async read(cursors: readonly Cursor[], options: ReadOptions): Promise<StoredRecord[]> {
    const { maxBytesPerCursor, waitMs, signal } = options;
    if (waitMs === 0) return this.readStored(cursors, maxBytesPerCursor);
    const { id, partitionCount } = this.config;
    this.watcher ??= new AppendWatcher(this.connections, `${this.key}:${id}`, partitionCount);
    const deadline = performance.now() + waitMs;
    while (true) {
      const { version } = this.watcher;
      const records = await this.readStored(this.watcher.filterCursors(cursors), maxBytesPerCursor);
      if (records.length > 0) return records;
      await this.watcher.waitForAppend(cursors, version, deadline, signal);
      if (signal?.aborted || performance.now() >= deadline) return [];
    }
  }

  async measure(cursors: readonly Cursor[]): Promise<RangeSize[]> {
    const sizes = await this.runScript<[number, number, number?][]>(scripts.MEASURE, toArguments(cursors));
    return sizes.map(([messageCount, byteCount, position]) => ({
      messageCount,
      byteCount,
      first: position === undefined ? undefined : { position, appendTime: getAppendTime(position) },
    }));
  }

  async findPosition(time: number): Promise<number> {
    return Math.min(Math.max(0, Math.ceil(time) * 1000), await this.runScript<number>(scripts.GET_END, []));
  }

  async trim(cursors: readonly Cursor[]): Promise<void> {
    while ((await this.runScript<number>(scripts.TRIM, toArguments(cursors))) === 1);
  }

  async reconfigure(changes: Pick<LogConfig, 'maxBytes' | 'metadata'>): Promise<void> {
    await this.runScript(scripts.RECONFIGURE, [changes.maxBytes, changes.metadata]);
    this.config = { ...this.config, ...changes };
  }

  async listDocuments(): Promise<string[]> {
    return (await this.runScript<Buffer[]>(scripts.LIST_DOCUMENTS, [])).map(String);
  }

  async readDocument(name: string): Promise<VersionedDocument | undefined> {
    const stored = (await this.runScript<Buffer | null>(scripts.READ_DOCUMENT, [name]))?.toString();
    if (stored === undefined) return undefined;
    return { text: stored.slice(stored.indexOf(' ') + 1), revision: Number.parseInt(stored, 10) };
  }

  async writeDocument(name: string, text: string, expectedRevision: number): Promise<number | undefined> {
    return (await this.runScript<number>(scripts.WRITE_DOCUMENT, [name, text, expectedRevision])) || undefined;
  }

  async deleteDocument(name: string): Promise<boolean> {
    return (await this.runScript<number>(scripts.DELETE_DOCUMENT, [name])) === 1;
  }

  async close(): Promise<void> {
    for (const user of [this.appendCommands, this.watcher]) if (user) this.connections.release(user.connection);
  }

  private runScript<Reply>(script: scripts.Script, args: Argument[]): Promise<Reply> {
    return this.commands.runScript(script, [this.key], [this.config.id, ...args]);
  }

  private async readStored(cursors: readonly Cursor[], maxBytesPerCursor: number): Promise<StoredRecord[]> {
    if (cursors.length === 0) return [];
    const { watcher } = this;
    const version = watcher?.version ?? 0;
    const replies = await this.runScript<SelectReply[]>(scripts.SELECT, [maxBytesPerCursor, ...toArguments(cursors)]);
    const nextCursors = cursors.map(({ partition, position }, index) => ({
      partition,
      position: (replies[index][0].at(-2) ?? position - 1) + 1,
    }));
    for (const [index, [, isEnd]] of replies.entries()) if (isEnd) watcher?.setKnownEnd(nextCursors[index], version);
    const reads = replies.map(([selection, , range], index) =>
      this.readSelection(cursors[index].partition, selection, range),
    );
    const records = (await Promise.all(reads)).flat();
    if (records.length > 0 || replies.every(([selection]) => selection.length === 0)) return records;
    // Every selected record was trimmed meanwhile, and an empty result would mean the end of the stream.
    return this.readStored(nextCursors, maxBytesPerCursor);
  }

  /** `selection` alternates positions and message counts. Records that were trimmed meanwhile are omitted. */
  private async readSelection(partition: number, selection: number[], range?: RangeReply): Promise<StoredRecord[]> {
    if (selection.length === 0) return [];
    const args = [`${this.key}:log:${partition}`, selection[0], selection[selection.length - 2]];
    let index = 0;
    return (range ?? (await this.commands.call<RangeReply>('xrange', args))).map(([id, [, bytes]]) => {
      const position = Number.parseInt(id.toString(), 10);
      while (selection[index] < position) index += 2;
      return { partition, position, appendTime: getAppendTime(position), messageCount: selection[index + 1], bytes };
    });
  }
}
