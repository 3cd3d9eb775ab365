import { setTimeout as sleep } from 'node:timers/promises';
import type { Bus } from '../../core/pipeline/bus.js';
import type { Report } from '../../core/reporter.js';
import type { Responder } from '../../core/requests/responder.js';
import type { QueueReader, Taken } from '../../transports/transport.js';
import type { Outbox } from '../outbox.js';

const MAX_BATCH_SIZE = 1024;
/** A batch that blocks the event loop for longer is reduced, which leaves more requests for other workers. */
const MAX_BATCH_MS = 10;
const STOPPED_POLL_MS = 50;

/** Pulls a responder's requests from the broker, never more than it would start at once. */
export class QueueConsumer {
  /** Resolves when the consumer has stopped, and has dispatched every request that it pulled. */
  readonly ended: Promise<void>;
  private isStopped = false;
  private wake: (() => void) | undefined = undefined;
  /** Starts at 1, so that a burst is shared among the idle workers. */
  private batchSize = 1;

  constructor(
    private readonly bus: Pick<Bus, 'state'>,
    private readonly outbox: Pick<Outbox, 'waitForTick'>,
    onError: Report,
    private readonly responder: Responder,
    private readonly reader: QueueReader,
    private readonly receive: (taken: Taken) => Promise<void> | undefined,
  ) {
    responder.onCapacity = () => this.wake?.();
    this.ended = this.run().catch(onError);
  }

  stop(): void {
    this.isStopped = true;
    this.reader.stop();
    this.wake?.();
  }

  private async run(): Promise<void> {
    const { responder, reader, bus } = this;
    // Requests must not be taken for threads that fail to start.
    await Promise.resolve(responder.executor.ready).catch(() => this.stop());
    while (!this.isStopped) {
      if (bus.state === 'stopped') await sleep(STOPPED_POLL_MS, undefined, { ref: false });
      else if (responder.capacity > 0)
        await this.dispatchBatch(await reader.take(Math.min(responder.capacity, this.batchSize)));
      else {
        await new Promise<void>((resolve) => (this.wake = resolve));
        this.wake = undefined;
      }
      await this.outbox.waitForTick();
    }
  }

  private async dispatchBatch(batch: Taken[]): Promise<void> {
    // Timing an empty batch could size the next at 0, from which it would never grow.
    if (batch.length === 0) return;
    const { bus } = this;
    while (bus.state === 'stopped' && !this.isStopped) await sleep(STOPPED_POLL_MS, undefined, { ref: false });
    const start = performance.now();
    let waits: Promise<void>[] | undefined;
    for (const taken of batch) {
      const wait = this.receive(taken);
      if (wait) {
        waits ??= [];
        waits.push(wait);
      }
    }
    const elapsedMs = performance.now() - start;
    if (elapsedMs > MAX_BATCH_MS) this.batchSize = Math.ceil((batch.length * MAX_BATCH_MS) / elapsedMs);
    else if (batch.length === this.batchSize) this.batchSize = Math.min(this.batchSize * 2, MAX_BATCH_SIZE);
    if (waits) await Promise.all(waits);
  }
}
