import { setTimeout as sleep } from 'node:timers/promises';
import { foldCase } from '../../address/syntax.js';
import { ClosedError } from '../../common/errors.js';
import type { Selector } from '../selector.js';
import type { Channels } from './channels.js';
import { type Connection, RETRY_DELAY_MS } from './connection.js';
import { CommandError, hasReplyCode } from './errors.js';

/** Redis tries every pattern on every PUBLISH of any client. Further first segments share one pattern. */
const MAX_SEGMENT_PATTERNS = 32;
const MAX_RETRY_DELAY_MS = 1000;

interface Subscription {
  readonly selector: Selector;
  /** Its channel or patterns. */
  names: string[];
  /** The value of `names` that Redis last confirmed. */
  confirmedNames: string[] | undefined;
  /** Incremented by each `subscribe` call, which ends the retries of the previous call. */
  generation: number;
}

export interface SubscriberHost {
  deliver(bytes: Buffer): void;
  report(error: Error): void;
}

/** The transport's subscriptions, on a dedicated connection. */
export class Subscriber {
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly patternRefCounts = new Map<string, number>();
  /** The first segments of the wildcard subscriptions, case-folded. Undefined stands for all events. */
  private readonly segments = new Set<string | undefined>();
  /** Those that have patterns of their own. */
  private readonly dedicatedSegments = new Set<string | undefined>();
  /** Set once an ACL has rejected a pattern, after which the patterns in use may match more than was requested. */
  private filtersChannels = false;

  constructor(
    readonly connection: Connection,
    private readonly channels: Channels,
    private readonly host: SubscriberHost,
  ) {
    connection.client.on('messageBuffer', (_channel, bytes) => host.deliver(bytes));
    connection.client.on('pmessageBuffer', (_pattern, channel, bytes) => {
      if (this.isRequested(channel)) host.deliver(bytes);
    });
  }

  /**
   * Retries a rejection that is temporary, and any rejection of a subscription that was confirmed before, so that the
   * transport does not count as connected without it. Rejects with a TransportError only for the others.
   */
  async subscribe(selector: Selector): Promise<void> {
    const subscription = this.subscriptions.getOrInsertComputed(selector.key, () => this.createSubscription(selector));
    const generation = ++subscription.generation;
    const { stream } = this.connection.client;
    const checkCurrent = () => {
      const { isReady, client } = this.connection;
      if (subscription.generation === generation && isReady && client.stream === stream) return;
      throw new ClosedError('The subscription attempt');
    };
    for (let delayMs = RETRY_DELAY_MS; ; delayMs = Math.min(delayMs * 2, MAX_RETRY_DELAY_MS)) {
      checkCurrent();
      try {
        if (selector.isPrefix) await this.subscribePatterns(subscription, checkCurrent);
        else await this.connection.call('subscribe', subscription.names);
        subscription.confirmedNames = subscription.names;
        return;
      } catch (error) {
        checkCurrent();
        if (!(error instanceof CommandError)) throw error;
        if (!subscription.confirmedNames && !hasReplyCode(error, 'OOM', 'BUSY', 'LOADING')) throw error;
        this.host.report(error);
      }
      await sleep(delayMs, undefined, { ref: false });
    }
  }

  unsubscribe({ key, isPrefix, text }: Selector): void {
    const subscription = this.subscriptions.get(key);
    if (!subscription) return;
    this.subscriptions.delete(key);
    subscription.generation++;
    if (!isPrefix) {
      this.connection.callAndForget('unsubscribe', subscription.names);
      return;
    }
    const segment = text && foldCase(text);
    this.segments.delete(segment);
    this.dedicatedSegments.delete(segment);
    this.setPatterns(subscription, []);
  }

  private createSubscription(selector: Selector): Subscription {
    if (selector.isPrefix) {
      const segment = selector.text && foldCase(selector.text);
      this.segments.add(segment);
      if (this.dedicatedSegments.size < MAX_SEGMENT_PATTERNS) this.dedicatedSegments.add(segment);
    }
    const names = selector.isPrefix ? [] : [this.channels.getName(selector.kind, selector.text)];
    return { selector, names, confirmedNames: undefined, generation: 0 };
  }

  /** An ACL allows a pattern only if it lists that exact pattern, so broader ones are tried after NOPERM. */
  private async subscribePatterns(subscription: Subscription, checkCurrent: () => void): Promise<void> {
    const { channels, dedicatedSegments } = this;
    const segment = subscription.selector.text && foldCase(subscription.selector.text);
    const preferred = channels.getPatterns(segment, !dedicatedSegments.has(segment));
    const candidates = [preferred, ...channels.getFallbackPatterns(segment).map((pattern) => [pattern])];
    // The connection may still have the confirmed patterns, and replacing them would lose events.
    if (subscription.confirmedNames) candidates.unshift(subscription.confirmedNames);
    let firstError: unknown;
    for (const patterns of candidates) {
      this.setPatterns(subscription, patterns);
      try {
        await this.connection.call('psubscribe', patterns);
        return;
      } catch (error) {
        checkCurrent();
        if (!hasReplyCode(error, 'NOPERM')) throw error;
        firstError ??= error;
        this.filtersChannels = true;
      }
    }
    throw firstError;
  }

  /** Unsubscribes from its previous patterns, unless a subscription still uses them. */
  private setPatterns(subscription: Subscription, patterns: string[]): void {
    const { patternRefCounts } = this;
    for (const pattern of patterns) patternRefCounts.set(pattern, (patternRefCounts.get(pattern) ?? 0) + 1);
    for (const pattern of subscription.names) {
      const refCount = (patternRefCounts.get(pattern) as number) - 1;
      if (refCount > 0) patternRefCounts.set(pattern, refCount);
      else {
        patternRefCounts.delete(pattern);
        this.connection.callAndForget('punsubscribe', [pattern]);
      }
    }
    subscription.names = patterns;
  }

  private isRequested(channel: Buffer): boolean {
    const { channels, segments } = this;
    if (!this.filtersChannels) return !channels.belongsToDatabaseZero(channel);
    const destination = channels.getEventDestination(channel.toString());
    if (destination === undefined) return false;
    return segments.has(undefined) || segments.has(foldCase(destination.split('.', 1)[0]));
  }
}
