export interface LossCause {
  readonly cause: string;
  /** The option or setting to change, if there is one. */
  readonly option?: string;
}

/** By the path of a loss counter or, for the counters that several adapters have, by its last key. */
const LOSS_CAUSES = new Map<string, LossCause>(
  Object.entries({
    kernelDrops: { cause: 'The socket buffer was full', option: 'socketBufferBytes, net.core.rmem_max' },
    ringOverflows: { cause: 'The event loop fell behind, and the ring buffer was full', option: 'ringBytes' },
    malformed: { cause: 'The input could not be decoded' },
    badNames: { cause: 'The event name is not a valid topic' },
    unchecked: { cause: 'A filter could not keep up with its channel', option: 'filters' },
    failed: { cause: 'A subscriber threw or rejected' },
    'dropped.overflow': { cause: "A subscription's queue was full", option: 'maxQueued, maxQueuedBytes, overflow' },
    'dropped.superseded': { cause: 'A newer value replaced a queued one', option: 'overflow' },
    'dropped.unsubscribed': { cause: 'A subscription ended with queued messages' },
    'dropped.nested': { cause: 'Handlers published too many messages', option: 'maxNested, maxNestedBytes' },
    'dropped.stopped': { cause: 'The router was stopped' },
    'dropped.closed': { cause: 'The router had closed' },
    'dropped.refused': { cause: 'A stream, the transport or the store rejected the message' },
    'retention.missed': { cause: 'The message could not be retained' },
    'network.unsent': { cause: 'The message could not be sent to the broker' },
    'network.missed': { cause: 'The message was lost between nodes' },
    'network.junk': { cause: 'A message from the broker could not be decoded' },
    'streams.abandoned': { cause: 'The stream closed before it confirmed the message' },
    'streams.damaged': { cause: 'A stored record is corrupt' },
    'streams.groups.missed': { cause: 'A full stream deleted unacknowledged messages', option: 'maxBytes, overflow' },
    'http.abandoned': { cause: 'A request ended before all its values were published' },
    'gateway.unsendable': { cause: 'The value is too large or has no JSON', option: '--max-client-bytes' },
    'gateway.dropped.left': { cause: 'The client disconnected' },
    'gateway.dropped.slow': { cause: 'The client read too slowly', option: '--max-client-bytes' },
    'gateway.dropped.totalBytes': { cause: 'All backlogs together were too large', option: '--max-total-bytes' },
    'gateway.dropped.notExposed': { cause: 'The channel carries unexposed events', option: '--allow-channel' },
    'gateway.dropped.feedFailed': { cause: 'The filters were too expensive, or the channel failed', option: 'filters' },
    'gateway.dropped.deadPeer': { cause: 'The client did not respond to a ping', option: '--ping-interval' },
    'gateway.dropped.protocol': { cause: 'The client violated the WebSocket protocol' },
    'gateway.dropped.shutdown': { cause: 'The server shut down', option: '--close-timeout' },
  }),
);

/** `path` is such as `lwes.kernelDrops`. */
export function getLossCause(path: string): LossCause {
  return LOSS_CAUSES.get(path) ?? LOSS_CAUSES.get(path.slice(path.lastIndexOf('.') + 1)) ?? { cause: '' };
}

export function describeLoss(path: string): string {
  const { cause, option } = getLossCause(path);
  return option ? `${cause} (${option})` : cause;
}
