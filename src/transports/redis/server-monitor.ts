import { ErrorThrottle } from '../../common/error-throttle.js';
import { EvictionError, EvictionPolicyError, FailoverError } from './errors.js';
import type { ServerInfo } from './handshake.js';

const MAX_CHECKPOINTS = 1024;
const EVICTION_REPORT_INTERVAL_MS = 60_000;

/** By `time`, Redis had confirmed `queuedCount` elements to this node. */
interface Position {
  readonly time: number;
  readonly queuedCount: number;
}

/** All writes up to the position precede `offset` in the server's replication stream. */
interface Checkpoint extends Position {
  readonly offset: number;
}

/** Reads samples of INFO and reports what can lose queued jobs: evictions, and a change of primary. */
export class ServerMonitor {
  /** The number of elements that Redis has confirmed. */
  queuedCount = 0;
  /** A node that uses only pub/sub has no keys to lose, and reports nothing. */
  private usesKeys = false;
  private info: ServerInfo = {};
  /** The first is the start of this node's use of the current server; the rest are the latest samples. */
  private checkpoints: Checkpoint[] = [];
  private reportedPolicy: string | undefined = undefined;
  private hasWarnedOfPersistence = false;
  private unreportedEvictionCount = 0;
  private readonly evictionThrottle = new ErrorThrottle({ intervalMs: EVICTION_REPORT_INTERVAL_MS });

  constructor(private readonly report: (error: Error) => void) {}

  get hasInfo(): boolean {
    return this.info.run_id !== undefined;
  }

  markKeysInUse(): void {
    if (this.usesKeys) return;
    this.usesKeys = true;
    queueMicrotask(() => this.checkPolicy());
  }

  /** `info` is from the handshake of a connection or reconnection. */
  handleConnect(info: ServerInfo): void {
    const previous = this.info;
    const isSameServer = info.run_id !== undefined && info.run_id === previous.run_id;
    if (!isSameServer) this.info = {};
    if (!isSameServer || info.master_replid !== previous.master_replid) {
      this.reportUnreplicatedWrites(previous, info);
      this.checkpoints = [];
    }
    this.addSample(info, this.getPosition());
  }

  getPosition(): Position {
    return { time: Date.now(), queuedCount: this.queuedCount };
  }

  /** `position` is from before INFO was sent. */
  addSample(info: ServerInfo, position: Position): void {
    const evictionCount = Number(info.evicted_keys) - Number(this.info.evicted_keys);
    this.info = info;
    const { checkpoints } = this;
    // The offset does not advance on a server that has never had a replica.
    const offset = Number(info.master_repl_offset) || Infinity;
    if (checkpoints.push({ ...position, offset }) > MAX_CHECKPOINTS) checkpoints.splice(1, 1);
    this.checkPolicy();
    this.checkEvictions(evictionCount);
  }

  private reportUnreplicatedWrites(previous: ServerInfo, current: ServerInfo): void {
    const { checkpoints } = this;
    if (!this.usesKeys || checkpoints.length === 0) return;
    // A promoted replica has its former primary's stream up to, but excluding, `second_repl_offset`.
    const isSuccessor = current.master_replid2 !== undefined && current.master_replid2 === previous.master_replid;
    const endOffset = isSuccessor ? Number(current.second_repl_offset) : 0;
    const { time, queuedCount } = checkpoints.findLast(({ offset }) => offset < endOffset) ?? checkpoints[0];
    this.report(new FailoverError(time, Date.now(), this.queuedCount - queuedCount));
  }

  /** The volatile policies evict only keys that expire, which queues and leases do not. */
  getEvictingPolicy(): string | undefined {
    const { maxmemory, maxmemory_policy: policy } = this.info;
    return maxmemory !== '0' && policy?.startsWith('allkeys') ? policy : undefined;
  }

  /** Warns once if the server has no append-only file. It is not an error, because replicas may provide durability. */
  checkPersistence(streamName: string): void {
    if (this.info.aof_enabled !== '0' || this.hasWarnedOfPersistence) return;
    this.hasWarnedOfPersistence = true;
    process.emitWarning(
      `Redis has "appendonly no", so a crash of the server loses confirmed messages of stream '${streamName}'. ` +
        'Set "appendonly yes" and "appendfsync always".',
      { code: 'HOTRAIL_REDIS_PERSISTENCE' },
    );
  }

  private checkPolicy(): void {
    const policy = this.usesKeys ? this.getEvictingPolicy() : undefined;
    if (policy !== undefined && policy !== this.reportedPolicy) this.report(new EvictionPolicyError(policy));
    this.reportedPolicy = policy;
  }

  private checkEvictions(evictionCount: number): void {
    const policy = this.usesKeys ? this.getEvictingPolicy() : undefined;
    if (policy === undefined) return;
    if (evictionCount > 0) this.unreportedEvictionCount += evictionCount;
    if (this.unreportedEvictionCount === 0 || !this.evictionThrottle.allow()) return;
    this.report(new EvictionError(this.unreportedEvictionCount, policy));
    this.unreportedEvictionCount = 0;
  }
}
