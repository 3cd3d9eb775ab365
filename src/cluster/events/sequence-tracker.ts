import type { FrameReader } from '../../codec/frame-reader.js';
import { copyString, getStringSize } from '../../codec/strings.js';
import type { BrokerSubscriptions } from '../broker-subscriptions.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender } from '../control-sender.js';
import { getEventDestination, getFirstSegment } from '../destinations.js';
import type { DecodedEnvelope } from '../envelopes/decoded-envelope.js';
import type { Outbox } from '../outbox.js';
import type { Barrier } from '../presence/barrier.js';
import type { Membership } from '../presence/membership.js';
import type { GapReporter } from './gap-reporter.js';
import { parsePositionReport, type StreamSelector, sendPositionQuery } from './stream-positions.js';

/** The size of each of the table's two generations. */
const MAX_GENERATION_BYTES = 8 << 20;
const STREAM_OVERHEAD_BYTES = 256;

/** One publisher's events on one destination. Times are values of `performance.now()`. */
interface Stream {
  /** Undefined while only sequence heartbeats have arrived. */
  destination: string | undefined;
  /** The sequence number that follows the last frame. */
  next: number;
  /** Events with a lower number were published before the subscription was ready. */
  baseline: number;
  /** The last time at which it was followed. A subscription that was confirmed later needs a new baseline. */
  trackedAt: number;
  /** Skipped sequence numbers, to be counted once the baseline is known. */
  skipped: { readonly start: number; readonly end: number } | undefined;
}

/**
 * Follows the sequence numbers of other nodes' event frames, to count missed events and to drop duplicates. Only frames
 * advance a stream. Position reports, which may overtake frames, only say from which number on a skip is a loss.
 */
export class SequenceTracker {
  private recent = new Map<string, Stream>();
  private older = new Map<string, Stream>();
  private recentBytes = 0;
  private rotatedAt = -Infinity;
  /** A stream that was created before this time may have been evicted from the table. */
  private evictedUntil = -Infinity;
  /** The streams whose baseline is to be requested, by publisher origin. */
  private readonly pendingQueries = new Map<number, Set<StreamSelector>>();

  constructor(
    private readonly context: NetworkContext,
    private readonly outbox: Pick<Outbox, 'runAfterTick'>,
    private readonly control: ControlSender,
    private readonly subscriptions: Pick<BrokerSubscriptions, 'getCoverage'>,
    private readonly membership: Pick<Membership, 'markPublisher' | 'refineClockOffset'>,
    private readonly barrier: Pick<Barrier, 'acknowledge'>,
    private readonly gaps: Pick<GapReporter, 'reportGap'>,
  ) {}

  /** Takes a reader at the first envelope, if any, of a sequenced frame. Returns false for a duplicate. */
  trackFrame({ origin, stream: streamNumber, sequence, count, address }: FrameReader): boolean {
    const { counters } = this.context;
    const stream = this.getStream(origin, streamNumber);
    if (sequence < stream.next) {
      counters.duplicates += count;
      return false;
    }
    if (count > 0 && stream.destination === undefined)
      this.setDestination(stream, getEventDestination(getFirstSegment(address.text)));
    if (sequence > stream.next) {
      if (this.hasBaseline(stream)) counters.missed += Math.max(0, sequence - Math.max(stream.next, stream.baseline));
      else {
        const start = stream.skipped?.end === stream.next ? stream.skipped.start : stream.next;
        stream.skipped = { start, end: sequence };
        this.requestBaseline(origin, streamNumber);
      }
    }
    // A sequence heartbeat follows every known loss, so a lost query or report is repeated here.
    if (count === 0 && stream.skipped) this.requestBaseline(origin, streamNumber);
    this.membership.markPublisher(origin);
    stream.next = sequence + count;
    stream.trackedAt = performance.now();
    return true;
  }

  receivePositions({ origin, id, value }: DecodedEnvelope): void {
    const { subscriptions, membership, barrier, gaps } = this;
    const { counters, transport, disconnectedAt } = this.context;
    const report = parsePositionReport(value);
    const queriedAt = id as number;
    const now = performance.now();
    // A publisher's time less `maxOffset` is never later than the true local time; less `minOffset`, never earlier.
    const maxOffset = membership.refineClockOffset(origin as number, report.now - queriedAt);
    const minOffset = report.now - now;
    let gapStartedAt = Infinity;
    for (const [streamNumber, destination, position, createdAt, lastEventAt] of report.streams) {
      const { confirmedAt, isReady } = subscriptions.getCoverage(destination);
      if (confirmedAt > queriedAt) continue;
      const stream = this.getStream(origin as number, streamNumber);
      if (stream.destination === undefined) this.setDestination(stream, destination);
      const { skipped } = stream;
      if (skipped || !this.hasBaseline(stream)) {
        const isNew = isReady && createdAt - maxOffset >= Math.max(confirmedAt, this.evictedUntil);
        stream.baseline = isNew ? 0 : position;
        if (skipped) counters.missed += Math.max(0, skipped.end - Math.max(skipped.start, stream.baseline));
        // The stream is older than the subscription, and its position at `ready` is unknown.
        const isUncertain = isReady && !isNew && lastEventAt - minOffset >= confirmedAt;
        const isPathUnreliable = transport.isClustered || report.disconnectedAt - minOffset >= confirmedAt;
        // This node's own outage has been reported already.
        if (isUncertain && isPathUnreliable && disconnectedAt < confirmedAt) {
          gapStartedAt = Math.min(gapStartedAt, confirmedAt);
        }
      }
      stream.skipped = undefined;
      stream.trackedAt = now;
    }
    if (report.isLast) barrier.acknowledge(origin as number, queriedAt);
    if (gapStartedAt < Infinity) gaps.reportGap(gapStartedAt, 'a publisher was unreachable when a subscription began');
  }

  private hasBaseline({ destination, trackedAt }: Stream): boolean {
    return destination !== undefined && this.subscriptions.getCoverage(destination).confirmedAt <= trackedAt;
  }

  private requestBaseline(origin: number, streamNumber: number): void {
    const { control, pendingQueries } = this;
    if (pendingQueries.size === 0) {
      this.outbox.runAfterTick(() => {
        for (const [publisher, selectors] of pendingQueries) sendPositionQuery(control, publisher, selectors);
        pendingQueries.clear();
      });
    }
    pendingQueries.getOrInsertComputed(origin, () => new Set()).add(streamNumber);
  }

  private setDestination(stream: Stream, destination: string): void {
    stream.destination = copyString(destination);
    this.recentBytes += getStringSize(stream.destination);
  }

  private getStream(origin: number, streamNumber: number): Stream {
    const key = `${origin} ${streamNumber}`;
    let stream = this.recent.get(key);
    if (stream) return stream;
    stream = this.older.get(key) ?? {
      destination: undefined,
      next: 0,
      baseline: 0,
      trackedAt: -Infinity,
      skipped: undefined,
    };
    if (this.recentBytes >= MAX_GENERATION_BYTES) {
      this.older = this.recent;
      this.recent = new Map();
      this.recentBytes = 0;
      this.evictedUntil = this.rotatedAt;
      this.rotatedAt = performance.now();
    }
    this.recentBytes += STREAM_OVERHEAD_BYTES + getStringSize(stream.destination ?? '');
    this.recent.set(copyString(key), stream);
    return stream;
  }
}
