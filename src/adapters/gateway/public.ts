// Separate from gateway.ts, whose declarations import the types of `ws`, which users do not have.
import type { GatewayStats } from './stats.js';

export interface Gateway extends AsyncDisposable {
  /** Such as `ws://127.0.0.1:8887`. Append `/websocket/lwes` for the Java server's value format. */
  readonly url: string;
  /** The live page, such as `http://127.0.0.1:8887/`. */
  readonly pageUrl: string;
  readonly port: number;
  stats(): GatewayStats;
  /** Sends each client its queued events, then closes. `router.close()` also does this. */
  close(): Promise<void>;
}
