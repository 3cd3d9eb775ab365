import { isTerminal, parseAddress } from '../../../address/syntax.js';
import { getAdapterHost } from '../../../core/adapter-host.js';
import type { Message } from '../../../core/message.js';
import type { Router } from '../../../core/public.js';
import type { GatewayBackpressure } from '../client-backpressure.js';
import type { TopicSource } from '../config.js';
import type { GatewayMemory } from '../memory.js';
import { areDisjointTopics } from '../pattern-inclusion.js';
import type { SliceScheduler } from '../slice-scheduler.js';
import type { GatewayStats } from '../stats.js';
import { indexPatterns, type TopicAllowlist } from '../topic-allowlist.js';
import type { ClientListener } from './client-listener.js';
import { EventLog } from './event-log.js';
import type { ItemSerializer } from './item-serializer.js';
import { TopicConsumer } from './topic-consumer.js';

/** Listeners are notified after this many bytes, even if the publisher never yields to the event loop. */
const MAX_UNNOTIFIED_BYTES = 128 << 10;

/** What the topic feeds and queues of one gateway share. */
export interface TopicHost {
  router: Router;
  allowlist: TopicAllowlist;
  memory: GatewayMemory;
  backpressure: GatewayBackpressure;
  serializer: ItemSerializer;
  scheduler: SliceScheduler;
  stats: GatewayStats;
}

/** The live messages for all clients that have the same patterns and format, each once however many patterns match it. */
export class TopicFeed {
  readonly log: EventLog;
  private readonly listeners = new Set<ClientListener>();
  private readonly consumers: TopicConsumer[] = [];
  private unnotifiedBytes = 0;
  private notification?: NodeJS.Immediate;

  /**
   * `onEnded` is called, possibly more than once, when the feed must get no new listeners: the last one has been
   * removed, or `router.unsubscribe` has ended one of its subscriptions.
   */
  constructor(
    private readonly host: TopicHost,
    private readonly source: TopicSource,
    private readonly marksBigints: boolean,
    private readonly onEnded: () => void,
  ) {
    this.log = new EventLog(host.memory.slabs);
  }

  /** Whether `publish` should return false. */
  get isBlocking(): boolean {
    return (
      this.host.backpressure.isBlocking && this.listeners.values().some(({ backpressure }) => backpressure.isBlocking)
    );
  }

  /** The first listener subscribes to the router. If that throws, it must still be removed. */
  addListener(listener: ClientListener): void {
    listener.backpressure.onRelease = () => {
      for (const { gate } of this.consumers) gate.update();
    };
    if (this.listeners.add(listener).size === 1) this.subscribePatterns();
  }

  removeListener(listener: ClientListener): void {
    this.listeners.delete(listener);
    if (this.listeners.size > 0) return;
    clearImmediate(this.notification);
    for (const consumer of this.consumers) consumer.end('unsubscribed');
    this.onEnded();
  }

  private subscribePatterns(): void {
    const { router, allowlist } = this.host;
    const { subscribe: patterns, replay } = this.source;
    const patternIndex = indexPatterns(router, 'subscribe', patterns);
    allowlist.checkPatterns(patterns);
    const parsedPatterns = patterns.map((pattern) => parseAddress(pattern, patternIndex.syntax));
    // Each client reads this node's retained messages itself. A consumer replays only those of other nodes.
    const options = { replay: replay ? undefined : false, skipsLocalReplay: true };
    const isNew = ({ retained, topic, timestamp }: Message): boolean =>
      !retained || timestamp > (router.read(topic)?.timestamp ?? -Infinity);
    for (const [index, pattern] of patterns.entries()) {
      if (patterns.indexOf(pattern) < index) continue;
      // For a topic, the patterns alone usually decide both checks. A terminal address can have wildcards of its own.
      const isCovered = !isTerminal(pattern) && allowlist.coversPattern(pattern);
      const isDisjoint = parsedPatterns
        .slice(0, index)
        .every((other) => areDisjointTopics(other, parsedPatterns[index]));
      const onMessage = (message: Message): boolean => {
        const { topic } = message;
        const isTopic = !isTerminal(topic);
        const isFirstMatch = index === 0 || (isTopic && isDisjoint) || patternIndex.match(topic)[0] === index;
        if (!isFirstMatch || !isNew(message) || !((isTopic && isCovered) || allowlist.isExposed(topic))) return false;
        this.appendMessage(message);
        return true;
      };
      const consumer = getAdapterHost(router).subscribe(
        pattern,
        options,
        (spec) => new TopicConsumer(spec, this, onMessage),
      );
      this.consumers.push(consumer);
      consumer.onEnd(this.onEnded);
      consumer.ready.catch((error) => {
        for (const listener of this.listeners) listener.onFailure(error, 0);
      });
    }
  }

  private appendMessage(message: Message): void {
    const { serializer, stats, memory } = this.host;
    const item = serializer.getItem(message, this.marksBigints);
    // A `toJSON` method that publishes may have caused the last client to be closed.
    if (this.listeners.size === 0) return;
    if (item.isError) stats.unsendable += this.listeners.size;
    item.appendTo(this.log);
    this.unnotifiedBytes += item.byteCount;
    if (this.unnotifiedBytes > Math.min(MAX_UNNOTIFIED_BYTES, memory.targetBatchBytes)) this.notifyListeners();
    else this.notification ??= setImmediate(this.notifyListeners);
  }

  private readonly notifyListeners = (): void => {
    clearImmediate(this.notification);
    this.notification = undefined;
    this.unnotifiedBytes = 0;
    for (const listener of this.listeners) listener.onEvents();
  };
}
