import type { NatsConnection, QueuedIterator, Status } from '@nats-io/transport-node';

export interface StatusListener {
  /** Resolves when the connection closes, or after `stop`. */
  readonly ended: Promise<void>;
  stop(): void;
}

/**
 * Calls `onStatus` for each status of `connection`, in protocol order relative to the results of `flush()`.
 *
 * The server identifies the cause of an -ERR only by its position between two PONGs. The client's iterator takes
 * several microtasks for each status, so PONGs would overtake errors. Replacing its `push` makes each take one.
 */
export function listenForStatus(connection: NatsConnection, onStatus: (status: Status) => void): StatusListener {
  const statuses = connection.status() as QueuedIterator<Status> & { push(status: Status): void };
  statuses.push = (status: Status): void => queueMicrotask(() => onStatus(status));
  if (connection.isClosed()) statuses.stop();
  const ended = statuses[Symbol.asyncIterator]().next();
  return { ended: ended.then(() => undefined), stop: () => statuses.stop() };
}
