import type { MessagePort } from 'node:worker_threads';
import { EnvelopeKind } from '../../codec/envelope.js';
import { FrameWriter } from '../../codec/frame-writer.js';
import { packError } from '../../codec/packed-error.js';
import { LimitError } from '../../common/errors.js';
import { checkEnvelopeSize, TARGET_FRAME_BYTES } from '../protocol/limits.js';
import { MessageState, type SharedWorkerState } from '../protocol/shared-worker-state.js';
import { getOutputCost, OUTPUT_WINDOW_BYTES } from '../protocol/tasks.js';

const MAX_UNACKNOWLEDGED_BYTES = 256 << 20;

/** Batches a thread's output into frames, with credit-based flow control. */
export class OutputWriter {
  /** Called when there is enough credit for handlers to start again. */
  onCapacity: (() => void) | undefined = undefined;
  /** Called when the output so far has been posted to the pool. */
  onFlush: (() => void) | undefined = undefined;
  private readonly writer = FrameWriter.createForThread();
  private unacknowledgedBytes = 0;
  /** The slots of the messages whose handlers have ended, but whose output is still in `writer`. */
  private readonly finishedSlots: number[] = [];
  private readonly waiters: (() => void)[] = [];
  private isFlushScheduled = false;

  constructor(
    private readonly port: MessagePort,
    private readonly sharedState: SharedWorkerState,
    private readonly maxMessageBytes: number,
  ) {
    process.on('exit', () => this.flush());
  }

  get isEmpty(): boolean {
    return this.writer.count === 0;
  }

  get isCongested(): boolean {
    return this.unacknowledgedBytes >= OUTPUT_WINDOW_BYTES;
  }

  /** Throws if the uncredited output has reached `MAX_UNACKNOWLEDGED_BYTES`. */
  checkCapacity(): void {
    if (this.unacknowledgedBytes < MAX_UNACKNOWLEDGED_BYTES) return;
    const reason = `This thread has ${this.unacknowledgedBytes} bytes of queued output; await flush() when publish returns false`;
    throw new LimitError(`${MAX_UNACKNOWLEDGED_BYTES >> 20} MiB`, reason);
  }

  /** Throws if `value` cannot be encoded or exceeds `maxMessageBytes`. */
  add(kind: EnvelopeKind, address: string, time: number, id: number, value: unknown, metadata?: object): void {
    const size = this.writer.add(kind, address, time, id, value, metadata);
    if (kind !== EnvelopeKind.Failure) checkEnvelopeSize(this.writer, address, size, this.maxMessageBytes);
    if (this.writer.byteLength >= TARGET_FRAME_BYTES) this.flush();
    else if (!this.isFlushScheduled) {
      this.isFlushScheduled = true;
      setImmediate(() => {
        this.isFlushScheduled = false;
        this.flush();
      });
    }
  }

  fail(slot: number, error: unknown): void {
    this.add(EnvelopeKind.Failure, '', 0, slot, packError(error));
  }

  finish(slot: number): void {
    if (this.writer.count === 0) this.sharedState.messageStates[slot] = MessageState.Finished;
    else this.finishedSlots.push(slot);
  }

  flush(): void {
    const { count } = this.writer;
    if (count === 0) return;
    const frame = this.writer.take(Buffer.allocUnsafeSlow);
    this.unacknowledgedBytes += getOutputCost(frame.length, count);
    this.port.postMessage(frame, [frame.buffer as ArrayBuffer]);
    for (const slot of this.finishedSlots) this.sharedState.messageStates[slot] = MessageState.Finished;
    this.finishedSlots.length = 0;
    this.onFlush?.();
  }

  requestBatch(): void {
    this.port.postMessage(null);
  }

  addCredit(bytes: number): void {
    this.unacknowledgedBytes -= bytes;
    if (this.isCongested) return;
    for (const resolve of this.waiters.splice(0)) resolve();
    this.onCapacity?.();
  }

  /** Sends the buffered output, and waits until there is credit for more. */
  async waitForCapacity(): Promise<void> {
    this.flush();
    if (this.isCongested) await new Promise<void>((resolve) => this.waiters.push(resolve));
  }
}
