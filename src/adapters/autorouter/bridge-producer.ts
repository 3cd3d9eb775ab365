import type { AdapterHost, AdapterProducer } from '../../core/adapter-host.js';

/**
 * Publishes for all clients. It is one producer in `stats().producers`, but each backpressure signal gets a fork of its
 * own, so that no sender waits for a subscription that only another has filled.
 */
export class BridgeProducer {
  private readonly root: AdapterProducer;
  private readonly nonBlocking: AdapterProducer;
  private current: AdapterProducer;

  constructor(host: AdapterHost) {
    this.root = host.createProducer('autorouter');
    this.nonBlocking = this.root.fork({ canWait: false });
    this.current = this.root.fork();
  }

  /** After a result of false, the caller must call `takeCongestedFork`, except within `runWithoutBackpressure`. */
  publish(topic: string, value: unknown): boolean {
    return this.current.publish(topic, value);
  }

  /** Returns the fork whose `flush` waits for the subscriptions that the last `publish` filled. */
  takeCongestedFork(): AdapterProducer {
    const { current } = this;
    this.current = this.root.fork();
    return current;
  }

  /** Publishes within `action` as a source that cannot wait, so only a full subscription loses messages. */
  runWithoutBackpressure(action: () => void): void {
    const { current } = this;
    this.current = this.nonBlocking;
    try {
      action();
    } finally {
      this.current = current;
    }
  }

  close(): void {
    this.root.close();
  }
}
