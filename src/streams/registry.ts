import { noop } from '../common/deferred.js';
import { ClosedError } from '../common/errors.js';
import type { CapacityWait } from '../core/backpressure/capacity-wait.js';
import type { RouterCore } from '../core/core.js';
import { type Component, completesWithin, filterPromises } from '../core/lifecycle/lifecycle.js';
import {
  createDeletedError,
  isStreamError,
  StreamError,
  type StreamLog,
  type StreamStorage,
} from '../transports/stream-log.js';
import type { Transport } from '../transports/transport.js';
import { AppendScope } from './append-scope.js';
import { applyOptions, createConfig, createMismatchError } from './config.js';
import { sumBy } from './context.js';
import type { GroupConsumer } from './group/consumer.js';
import { OpenStream, type StreamHost, type StreamStats } from './open-stream.js';
import {
  checkIdentifier,
  checkLocationOptions,
  checkStreamOptions,
  type StreamLocationOptions,
  type StreamOptions,
} from './options.js';
import { Stream } from './stream.js';
import type { StreamWriter } from './writer.js';

/** How long members get to release their partitions after the deadline of `close()`. */
const ABANDON_TIMEOUT_MS = 300;

type Location = 'store' | 'transport';

export interface StorageSources {
  readonly transport: Transport | undefined;
  loadLocalStorage(): Promise<StreamStorage> | undefined;
}

interface RegistryEntry {
  readonly location: Location;
  readonly stream: OpenStream;
  readonly handle: Stream;
}

const waitForAll = (results: unknown[]): Promise<unknown> | undefined => {
  const promises = filterPromises(results);
  return promises.length > 0 ? Promise.all(promises) : undefined;
};

const isLost = ({ writer }: OpenStream): boolean => isStreamError(writer.rejection, 'ERR_STREAM_DELETED');

/** The streams that one router has open, and their part in its `flush`, `close` and `stats`. */
export class StreamRegistry implements Component, StreamHost {
  readonly name = 'streams';
  readonly core: RouterCore;
  readonly writers = new Set<StreamWriter>();
  private readonly entries = new Map<string, RegistryEntry>();
  /** The names of the streams that were deleted elsewhere and have no entry any more. */
  private readonly lostNames = new Set<string>();
  private readonly sources: StorageSources;
  private transportStorage: Promise<StreamStorage> | undefined = undefined;
  /** The end of the latest `open` or `delete` of each name, while one is running. */
  private readonly operations = new Map<string, Promise<void>>();

  constructor(core: RouterCore, sources: StorageSources) {
    this.sources = sources;
    this.core = core;
    core.lifecycle.components.push({ name: 'lostStreams', stats: () => this.listLostStreams() });
  }

  async open(name: string, options: StreamOptions = {}): Promise<Stream> {
    checkIdentifier("A stream's name", name);
    checkStreamOptions(options);
    return this.runExclusive(name, async () => {
      const location = this.getLocation(options);
      const current = this.entries.get(name);
      if (current && current.location !== location && !current.stream.signal.aborted) {
        throw createMismatchError(name, `is already open in this router's ${current.location}, so local cannot change`);
      }
      const storage = await this.getStorage(location, name);
      const log = await storage.open(name, options.create === false ? undefined : createConfig(options));
      if (!log) throw new StreamError('ERR_STREAM_NOT_FOUND', name, `Stream '${name}' does not exist`);
      let entry: RegistryEntry | undefined;
      try {
        entry = await this.findEntry(name, log);
        // Checked before anything is registered.
        applyOptions(name, log.config, options);
        this.core.lifecycle.checkOpen();
        entry ??= this.addEntry(name, location, log);
      } finally {
        if (entry?.stream.context.log !== log) await log.close();
      }
      await entry.stream.configure(log.config, options);
      await entry.stream.startMaintenance();
      return entry.handle;
    });
  }

  async list(options: StreamLocationOptions = {}): Promise<string[]> {
    checkLocationOptions('listStreams', options);
    const storage = await this.getStorage(this.getLocation(options), '');
    return (await storage.list()).sort();
  }

  async delete(name: string, options: StreamLocationOptions = {}): Promise<boolean> {
    checkIdentifier("A stream's name", name);
    checkLocationOptions('deleteStream', options);
    return this.runExclusive(name, async () => {
      const location = this.getLocation(options);
      const existed = await (await this.getStorage(location, name)).delete(name);
      this.lostNames.delete(name);
      if (this.entries.get(name)?.location === location) await this.removeDeletedEntry(name);
      return existed;
    });
  }

  /** Returns the stream of this name that is open in the router, if there is one. */
  findStream(name: string): OpenStream | undefined {
    return this.entries.get(name)?.stream;
  }

  stats(): Record<string, StreamStats> {
    const isClosed = this.core.bus.state === 'closed';
    const listed = this.streams.filter(({ signal }) => isClosed || !signal.aborted);
    return Object.fromEntries(listed.map((stream) => [stream.context.name, stream.getStats()]));
  }

  /** Messages that were lost with a deleted stream make one flush reject. */
  flush(wait?: CapacityWait): Promise<unknown> | undefined {
    return waitForAll(
      this.streams.map((stream) =>
        AppendScope.flushWriter(stream.writer)?.catch(async (error) => {
          const { name } = stream.context;
          const isDeleted = stream.writer.isClosed && this.core.bus.state !== 'closed';
          if (isDeleted && wait?.isCancelled === false && this.findStream(name) === stream) {
            this.lostNames.add(name);
            await this.removeDeletedEntry(name);
          }
          throw error;
        }),
      ),
    );
  }

  /** Waits until the messages appended so far to the streams in the store are durable. */
  flushLocalStreams(): Promise<unknown> | undefined {
    return waitForAll(
      Array.from(this.entries.values(), ({ location, stream }) => location === 'store' && stream.flush()),
    );
  }

  resume(): void {
    for (const consumer of this.consumers) consumer.wake();
  }

  stop(): undefined {
    for (const consumer of this.consumers) consumer.leave(true);
  }

  /** Waits for a full stream too, which the consumers of other nodes may drain before the deadline. */
  drain(): Promise<unknown> | undefined {
    const pendingWriters = [...this.writers].filter(({ unconfirmedCount }) => unconfirmedCount > 0);
    return waitForAll([
      ...this.consumers.map(({ ended }) => ended.promise),
      ...pendingWriters.map((writer) => writer.waitUntilDurable(writer.acceptedCount).catch(noop)),
    ]);
  }

  releaseAwaiter(): void {
    for (const consumer of this.consumers) consumer.releaseAwaiter();
  }

  countUnfinished(): number {
    const { consumers } = this;
    const runningCount = sumBy(consumers, ({ member }) => member?.runningMessageCount ?? 0);
    const count = runningCount + sumBy([...this.writers], (writer) => writer.unconfirmedCount);
    // Otherwise `close()` waits for members to leave. Each counts its uncommitted acknowledgements, and at least 1.
    return count || sumBy(consumers, ({ isActive, member }) => (isActive ? 0 : member?.uncommittedCount || 1));
  }

  /** Called when the router has drained, or at the deadline of its `close()`, before its transport and store close. */
  async release(): Promise<void> {
    const { consumers } = this;
    const reason = new ClosedError('The router');
    for (const writer of this.writers) writer.close(reason);
    for (const { member } of consumers) member?.abandon();
    const pending = [...consumers.map(({ ended }) => ended.promise), ...this.operations.values()];
    await completesWithin(ABANDON_TIMEOUT_MS, Promise.all(pending));
    try {
      await Promise.all(this.streams.map((stream) => stream.close(reason)));
    } finally {
      await this.transportStorage?.then((storage) => storage.close(), noop);
    }
  }

  private listLostStreams(): string[] {
    return [...this.lostNames, ...this.streams.filter(isLost).map(({ name }) => name)].sort();
  }

  private get streams(): OpenStream[] {
    return Array.from(this.entries.values(), ({ stream }) => stream);
  }

  get consumers(): GroupConsumer[] {
    return this.streams.flatMap(({ consumers }) => [...consumers]);
  }

  private runExclusive<Result>(name: string, action: () => Promise<Result>): Promise<Result> {
    const result = Promise.resolve(this.operations.get(name)).then(action);
    const onEnd = (): void => {
      if (this.operations.get(name) === ended) this.operations.delete(name);
    };
    const ended = result.then(onEnd, onEnd);
    this.operations.set(name, ended);
    return result;
  }

  /**
   * Returns the entry that already has the stream of `log` open. Removes one for an earlier stream of its name, or one
   * that ended while the broker did not have the stream, as before a restore from a backup.
   */
  private async findEntry(name: string, log: StreamLog): Promise<RegistryEntry | undefined> {
    const entry = this.entries.get(name);
    if (entry === undefined) return undefined;
    if (entry.stream.context.log.config.id === log.config.id && !isLost(entry.stream)) return entry;
    await this.removeDeletedEntry(name);
    return undefined;
  }

  private addEntry(name: string, location: Location, log: StreamLog): RegistryEntry {
    const stream = new OpenStream(this, name, log, location === 'transport');
    const entry = { location, stream, handle: new Stream(stream) };
    this.entries.set(name, entry);
    this.lostNames.delete(name);
    return entry;
  }

  private async removeDeletedEntry(name: string): Promise<void> {
    const stream = this.findStream(name);
    this.entries.delete(name);
    await stream?.close(createDeletedError(name));
  }

  private getLocation({ local }: StreamLocationOptions): Location {
    return this.sources.transport === undefined || local ? 'store' : 'transport';
  }

  private async getStorage(location: Location, name: string): Promise<StreamStorage> {
    this.core.lifecycle.checkOpen();
    const storage = location === 'store' ? this.sources.loadLocalStorage() : this.openTransportStorage();
    if (storage) return storage;
    const missing = this.sources.transport ? 'with local: true needs a store' : 'needs a store or a transport';
    const message =
      location === 'store'
        ? `A stream ${missing}; pass one to createRouter()`
        : 'The transport cannot hold streams, because it has no openStreams method; pass local: true to use the store';
    throw new StreamError('ERR_STREAM_UNSUPPORTED', name, message);
  }

  private openTransportStorage(): Promise<StreamStorage> | undefined {
    const { transport } = this.sources;
    if (transport?.openStreams === undefined) return undefined;
    this.transportStorage ??= Promise.try(transport.openStreams.bind(transport)).catch((error) => {
      this.transportStorage = undefined;
      throw error;
    });
    return this.transportStorage;
  }
}
