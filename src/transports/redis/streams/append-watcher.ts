import { noop } from '../../../common/deferred.js';
import { Notifier } from '../../../common/notifier.js';
import type { Cursor } from '../../stream-log.js';
import type { Connection, Connections } from '../connection.js';

/** While it has no subscription, as when an ACL denies the channel, readers poll at this interval. */
const POLL_INTERVAL_MS = 100;
/** A producer's ACL may deny the announcements, so the end of a partition is checked again after this long. */
const KNOWN_END_TTL_MS = 1000;

/** Wakes a stream's waiting readers when the append script announces records in their partitions. */
export class AppendWatcher {
  readonly connection: Connection;
  /** Incremented by every announcement. A reader takes it before it reads, so that it misses no append. */
  version = 0;
  private isSubscribed = false;
  /** For each partition, the `version` of its latest announcement. */
  private readonly partitionVersions: number[];
  /** By partition: as of `version`, it had no record from `position` on. */
  private readonly knownEnds = new Map<number, { position: number; version: number; expiryTime: number }>();
  private readonly announced = new Notifier();

  constructor(connections: Connections, channel: string, partitionCount: number) {
    this.partitionVersions = new Array(partitionCount).fill(0);
    const setSubscribed = (isSubscribed: boolean): void => {
      this.isSubscribed = isSubscribed;
      this.announce('');
    };
    this.connection = connections.open({
      onReady: () => void this.connection.call('subscribe', [channel]).then(() => setSubscribed(true), noop),
      onDisconnect: () => setSubscribed(false),
    });
    this.connection.client.on('message', (_channel, text) => this.announce(text));
  }

  /** Records that `end` selected no record in a read that began at `version`. */
  setKnownEnd({ partition, position }: Cursor, version: number): void {
    this.knownEnds.set(partition, { position, version, expiryTime: performance.now() + KNOWN_END_TTL_MS });
  }

  /** Omits the cursors at the known end of a partition for which nothing has been announced since. */
  filterCursors(cursors: readonly Cursor[]): readonly Cursor[] {
    if (!this.isSubscribed) return cursors;
    const now = performance.now();
    return cursors.filter(({ partition, position }) => {
      const end = this.knownEnds.get(partition);
      return !end || position < end.position || this.partitionVersions[partition] > end.version || now > end.expiryTime;
    });
  }

  /** Resolves when a partition of `cursors` may have been appended to since `version`, or at `deadline`. */
  async waitForAppend(
    cursors: readonly Cursor[],
    version: number,
    deadline: number,
    signal?: AbortSignal,
  ): Promise<void> {
    const endTime = this.isSubscribed ? deadline : Math.min(deadline, performance.now() + POLL_INTERVAL_MS);
    while (!signal?.aborted && cursors.every(({ partition }) => this.partitionVersions[partition] <= version)) {
      const remainingMs = endTime - performance.now();
      if (remainingMs <= 0) return;
      await this.announced.wait(remainingMs, signal);
    }
  }

  /** `text` lists partitions, separated by spaces. Empty text stands for all of them. */
  private announce(text: string): void {
    this.version++;
    if (text === '') this.partitionVersions.fill(this.version);
    else for (const partition of text.split(' ')) this.partitionVersions[Number(partition)] = this.version;
    this.announced.notify();
  }
}
