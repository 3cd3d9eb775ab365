import { getLwesChannels } from '../../../channels/lwes/lwes-channels.js';
import type { EventQueue } from '../../../common/event-queue.js';
import { getAdapterHost } from '../../../core/adapter-host.js';
import type { ChannelSource, TopicSource } from '../config.js';
import type { GatewaySettings } from '../options.js';
import { ChannelFeed, type SourceOpener } from './channel-feed.js';
import type { ClientListener } from './client-listener.js';
import { TopicFeed, type TopicHost } from './topic-feed.js';
import { TopicQueue } from './topic-queue.js';

/** The value format that the URL path selects. */
export type PathFormat = 'java' | 'plain';

/** Returns the feed at `key`, which it creates if there is none. `deleteFeed` never deletes a newer feed at `key`. */
function getFeed<Key, Feed>(feeds: Map<Key, Feed>, key: Key, createFeed: (deleteFeed: () => void) => Feed): Feed {
  const feed: Feed = feeds.getOrInsertComputed(key, () =>
    createFeed(() => {
      if (feeds.get(key) === feed) feeds.delete(key);
    }),
  );
  return feed;
}

/** Opens the queues of a gateway's clients. Clients with the same selection share a feed. */
export class FeedTable {
  private readonly topicFeeds = new Map<string | ClientListener, TopicFeed>();
  private readonly channelFeeds = new Map<string, ChannelFeed>();

  constructor(
    private readonly host: TopicHost,
    private readonly settings: GatewaySettings,
  ) {}

  openTopicQueue(source: TopicSource, listener: ClientListener): EventQueue {
    const { host, topicFeeds } = this;
    const { marksBigints } = listener;
    // Other nodes replay their retained messages to each new subscription, so such a client needs its own.
    const isShared = !(source.replay && getAdapterHost(host.router).hasTransport);
    const key = isShared ? JSON.stringify([source.subscribe, marksBigints]) : listener;
    const feed = getFeed(topicFeeds, key, (deleteFeed) => new TopicFeed(host, source, marksBigints, deleteFeed));
    return new TopicQueue(host, feed, source, listener);
  }

  async openChannelQueue(source: ChannelSource, pathFormat: PathFormat, listener: ClientListener): Promise<EventQueue> {
    const { host, channelFeeds } = this;
    const { limits, interface: interfaceName } = this.settings;
    listener.signal.throwIfAborted();
    const format = pathFormat === 'plain' && listener.marksBigints ? 'bigint' : pathFormat;
    const isBatched = listener.batchSize > 1;
    const openSource: SourceOpener = (feedListener) =>
      getLwesChannels(host.router).openQueue({
        ...source,
        ...feedListener,
        format,
        isBatched,
        interface: interfaceName,
        maxChannels: limits.maxChannels,
        filterLimits: { maxFilters: limits.maxFilters, maxPatternBytes: limits.maxPatternBytes },
      });
    const key = JSON.stringify([source.ip, source.port, [...source.requests], source.filters, format, isBatched]);
    if (channelFeeds.get(key)?.acceptsReaders === false) channelFeeds.delete(key);
    const feed = getFeed(channelFeeds, key, (deleteFeed) => new ChannelFeed(host.memory.slabs, openSource, deleteFeed));
    return feed.openQueue(listener);
  }
}
