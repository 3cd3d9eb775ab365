/** The number of messages that subscriptions did not receive, by reason. */
export interface Drops {
  /** The subscription's queue was full. */
  overflow: number;
  /** A newer value of the topic replaced it, under `overflow: 'latest'`. */
  superseded: number;
  /** The subscription ended while the message was queued. */
  unsubscribed: number;
  /** It was published from a handler while the nested queue was at `maxNested` or `maxNestedBytes`. */
  nested: number;
  /** It arrived while deliveries were stopped. */
  stopped: number;
  /** It arrived after the router closed, or was still queued at the timeout of `close()`. */
  closed: number;
  /** It came from an adapter or a worker thread, and the transport, the store or a stream rejected it. */
  refused: number;
}

export class Counters {
  /** Messages accepted from `publish` and from adapters. */
  published = 0;
  /** Messages accepted from other nodes. */
  received = 0;
  /** Messages that matched no subscription on this node. */
  unmatched = 0;
  /** Deliveries to a handler, an iterator or a thread: one for each subscription, including replays and meta. */
  delivered = 0;
  /** Deliveries whose handler threw or rejected. */
  failed = 0;
  readonly dropped: Drops = {
    overflow: 0,
    superseded: 0,
    unsubscribed: 0,
    nested: 0,
    stopped: 0,
    closed: 0,
    refused: 0,
  };
}
