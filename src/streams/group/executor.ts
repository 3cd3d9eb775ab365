import type { DeliveryFailure } from '../../core/stream-threads.js';
import type { AppendScope } from '../append-scope.js';
import type { Entry } from '../record-decoder.js';

/** Messages given to an executor at once. Those of one partition are adjacent and in order. */
export interface Delivery {
  /** From one partition, unless the executor takes batches. */
  readonly entries: readonly Entry[];
  readonly attempt: number;
  /** Collects what the handler appends. It is the current scope while `run` is called. */
  readonly scope: AppendScope;
  /** How many of `entries` have succeeded. The executor keeps it current, because `close()` may stop waiting for `run`. */
  completedCount: number;
  /** Whether to start no more of `entries`, because the member is paused or closing, or their partition is moving. */
  isCancelled(): boolean;
}

export type { DeliveryFailure };

/** Runs a group member's messages: in a handler, in a `for await` loop or on worker threads. */
export interface Executor {
  /** The member joins its group after this resolves. If it rejects, that error ends the subscription. */
  readonly ready?: Promise<unknown>;
  /** Replaces the subscription's `concurrency` as the number of deliveries that may run at once. */
  readonly concurrency?: number;
  /** While false, nothing is delivered. Call the consumer's `wake` when it becomes true. */
  readonly hasCapacity: boolean;
  /** True while nothing is certain to finish the running delivery, so that a member that leaves does not wait for it. */
  readonly isDetached?: boolean;
  /**
   * Never rejects. Unless `entries` are one batch, it runs them one at a time, and returns after the first failure or
   * after `TIME_SLICE_MS`, so that acknowledgements keep up with a slow handler.
   */
  run(delivery: Delivery): Promise<DeliveryFailure | undefined>;
  /** Whether user code that `run` does not await, such as a loop body, awaits the async function that calls this. */
  isAwaiter?(): boolean;
  /** Called once, when the member has left. `error` is what ended it, unless it was asked to leave. */
  close?(error: Error | undefined): Promise<void> | undefined;
}
