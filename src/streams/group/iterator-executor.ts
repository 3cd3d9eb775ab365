import { getAwaitingFunctionIds } from '../../core/awaiter.js';
import type { AppendScope } from '../append-scope.js';
import type { RecordDecoder, StreamMessage } from '../record-decoder.js';
import { TIME_SLICE_MS } from '../timing.js';
import type { StreamWriter } from '../writer.js';
import type { Delivery, DeliveryFailure, Executor } from './executor.js';

interface PendingDelivery {
  readonly delivery: Delivery;
  readonly finish: (failure: DeliveryFailure | undefined) => void;
}

export interface IteratorHost {
  readonly decoder: RecordDecoder;
  /** The writers of every stream that is open in the router. */
  readonly writers: ReadonlySet<StreamWriter>;
  wake(): void;
}

/** Yields messages or batches to a loop. An item has succeeded when the loop asks for the next one. */
export class IteratorExecutor implements Executor {
  /** Identifies the function that contains the `for await`, while there is one. */
  loopFunctionId: string | undefined = undefined;
  readonly items = this.generateItems();
  /** Set while the loop waits for a delivery. */
  private resumeLoop: ((pending: PendingDelivery | undefined) => void) | undefined = undefined;
  private isClosed = false;
  private error: Error | undefined = undefined;
  /** Each writer's `acceptedCount` when the current item was yielded. */
  private readonly acceptedCounts = new Map<StreamWriter, number>();
  private readonly host: IteratorHost;
  private readonly isBatched: boolean;

  constructor(host: IteratorHost, isBatched: boolean) {
    this.host = host;
    this.isBatched = isBatched;
  }

  get hasCapacity(): boolean {
    return this.resumeLoop !== undefined;
  }

  /** A caller of `next()` outside a loop may never call it again. */
  get isDetached(): boolean {
    return this.loopFunctionId === undefined;
  }

  run(delivery: Delivery): Promise<DeliveryFailure | undefined> {
    return new Promise((finish) => this.resume({ delivery, finish }));
  }

  isAwaiter(): boolean {
    return this.loopFunctionId !== undefined && getAwaitingFunctionIds().has(this.loopFunctionId);
  }

  close(error: Error | undefined): undefined {
    this.isClosed = true;
    this.error = error;
    this.resume(undefined);
  }

  private resume(pending: PendingDelivery | undefined): void {
    this.resumeLoop?.(pending);
    this.resumeLoop = undefined;
  }

  private async *generateItems(): AsyncGenerator<StreamMessage | StreamMessage[], undefined> {
    const { decoder } = this.host;
    while (!this.isClosed) {
      const pending = await new Promise<PendingDelivery | undefined>((resolve) => {
        this.resumeLoop = resolve;
        this.host.wake();
      });
      if (pending === undefined) break;
      const { delivery } = pending;
      const { entries, attempt, scope, isCancelled } = delivery;
      const itemSize = this.isBatched ? entries.length : 1;
      const deadline = performance.now() + TIME_SLICE_MS;
      let failure: DeliveryFailure | undefined;
      this.acceptedCounts.clear();
      for (const writer of this.host.writers) this.acceptedCounts.set(writer, writer.acceptedCount);
      try {
        do {
          yield this.isBatched
            ? entries.map((entry) => decoder.decodeMessage(entry, attempt))
            : decoder.decodeMessage(entries[delivery.completedCount], attempt);
          this.collectAppends(scope);
          delivery.completedCount += itemSize;
        } while (delivery.completedCount < entries.length && !isCancelled() && performance.now() < deadline);
      } catch (error) {
        failure = { failedCount: itemSize, error };
      } finally {
        pending.finish(failure);
      }
    }
    if (this.error) throw this.error;
  }

  /** A loop body runs in its own async context, so it is taken to have made every append since the item was yielded. */
  private collectAppends(scope: AppendScope): void {
    for (const writer of this.host.writers) {
      if (writer.acceptedCount === (this.acceptedCounts.get(writer) ?? 0)) continue;
      this.acceptedCounts.set(writer, writer.acceptedCount);
      scope.addConcurrent(writer);
    }
  }
}
