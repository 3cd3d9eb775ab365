import type { MetricDescriptors } from '../common/metrics.js';
import type { RouterStats } from '../core/public.js';

/**
 * Each adapter declares the metrics of its entry in `doors`. `producers` has no metrics: its keys name terminals and
 * patterns that may not be exposed, and their number is unbounded.
 */
export const ROUTER_METRICS: MetricDescriptors<Omit<RouterStats, 'doors' | 'producers'>> = {
  published: 'counter',
  received: 'counter',
  unmatched: 'counter',
  delivered: 'counter',
  failed: 'loss',
  dropped: ['reason', 'loss'],
  subscriptions: 'gauge',
  metaSubscriptions: 'gauge',
  pending: 'gauge',
  trieNodes: 'gauge',
  cachedRoutes: 'gauge',
  namedSubscriptions: [
    'subscription',
    // Not losses: the router's `failed` and `dropped` already count these messages.
    { delivered: 'counter', failed: 'counter', dropped: 'counter', queued: 'gauge' },
  ],
  namedProducers: ['producer', { published: 'counter', backpressured: 'counter' }],
  retention: {
    declaredTopics: 'gauge',
    lastValues: 'gauge',
    lastValueBytes: 'gauge',
    evicted: 'counter',
    missed: 'loss',
  },
  requests: {
    calls: 'counter',
    timedOut: 'counter',
    lateAnswers: 'counter',
    started: 'counter',
    // Not a loss: the caller receives the error as its reply.
    failed: 'counter',
    redelivered: 'counter',
    dropped: ['reason', 'loss'],
    handlers: 'gauge',
    pending: 'gauge',
    working: 'gauge',
  },
  network: {
    disconnects: 'counter',
    sent: 'counter',
    unconfirmed: 'counter',
    unsent: 'loss',
    missed: 'loss',
    gaps: 'counter',
    rejectedSubscriptions: 'counter',
    unwanted: 'counter',
    duplicates: 'counter',
    lateReplays: 'counter',
    junk: 'loss',
    bufferedBytes: 'gauge',
    peers: 'gauge',
  },
  store: { commits: 'counter', failedCommits: 'counter', unflushed: 'gauge' },
  streams: [
    'stream',
    {
      messageCount: 'gauge',
      byteCount: 'gauge',
      maxBytes: 'gauge',
      bufferedBytes: 'gauge',
      appended: 'counter',
      // Not a loss by itself: `publish` throws, and a source that cannot wait counts it in `dropped`.
      rejected: 'counter',
      missingKeys: 'counter',
      abandoned: 'loss',
      damaged: 'loss',
      groups: [
        'group',
        {
          lag: 'gauge',
          oldestAge: 'gauge',
          memberCount: 'gauge',
          retries: 'counter',
          deadLetters: 'counter',
          missed: 'loss',
        },
      ],
    },
  ],
  workers: { pools: 'gauge', threads: 'gauge', pending: 'gauge', pendingBytes: 'gauge', restarts: 'counter' },
};
