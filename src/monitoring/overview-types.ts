// The live page imports this file, so it must have no imports.

export interface ClientOverview {
  id: number;
  peer: string;
  label: string;
  /** Why its subscription ended, while its connection is still open. */
  closeReason?: string;
  /** Its channel or its patterns. Empty until a config takes effect. */
  source: string;
  sent: number;
  skipped: number;
  waiting: number;
  waitingBytes: number;
}

export interface TerminalOverview {
  name: string;
  standpoint: string;
  address: string;
  description: string;
  node: string;
}

/** A loss or a failure. Repeats of one incident are merged, and the fields describe the latest. */
export interface Incident {
  /** Unix milliseconds. */
  time: number;
  /** The peer, subscription or source. */
  subject: string;
  cause: string;
  /** The option or setting to change. Empty if there is none. */
  option: string;
  count: number;
}

export interface SourceOverview {
  name: string;
  /** Events received by a listener, or messages published by another source. */
  total: number;
  /** Queued datagrams or pending requests, if the source has a queue. */
  backlog?: number;
  /** Datagrams or values lost, for an adapter. */
  lost?: number;
  /** Calls of `publish` that returned false, for a named producer. */
  backpressured?: number;
}

export interface SubscriptionOverview {
  name: string;
  delivered: number;
  queued: number;
  failed: number;
  dropped: number;
}

export interface GroupOverview {
  name: string;
  lag: number;
  oldestAge: number;
  memberCount: number;
  retries: number;
  deadLetters: number;
  lastError?: { time: number; cause: string };
}

export interface StreamOverview {
  name: string;
  messageCount: number;
  byteCount: number;
  maxBytes: number;
  appended: number;
  rejected: number;
  groupCount: number;
  /** The groups with the highest lag. */
  groups: GroupOverview[];
}

/** The data of the live page. Counts are totals, from which the page computes rates. */
export interface Overview {
  name: string;
  engine: string;
  /** Milliseconds since the gateway started. */
  uptime: number;
  /** Why `/healthz` fails, if it does. */
  warning?: string;
  /** Events received by LWES, UDP and HTTP sources, messages routed, and events sent to clients. */
  received: number;
  routed: number;
  sent: number;
  /** The non-zero loss counters, by their path in `router.stats()`. */
  drops: Record<string, number>;
  /** The description of each key of `drops`, with the option to change. */
  dropCauses: Record<string, string>;
  /** Sent events that a client may not have received. They are not in `drops`. */
  unconfirmed: number;
  /** The latest first. */
  incidents: Incident[];
  sourceCount: number;
  sources: SourceOverview[];
  subscriptionCount: number;
  subscriptions: SubscriptionOverview[];
  streamCount: number;
  streams: StreamOverview[];
  /** The events skipped for the client whose label is the query parameter `label`. */
  skipped: number;
  /** The event names with the highest rates, in events per second. */
  names: [string, number][];
  channels: string[];
  exposed: readonly string[];
  clientCount: number;
  /** The clients with the largest backlogs. */
  clients: ClientOverview[];
  maxClientBytes: number;
  terminalCount: number;
  terminals: TerminalOverview[];
}
