import { setImmediate } from 'node:timers/promises';
import { CapacityGate, type ConsumerSpec, copyValue, HandlerConsumer } from '../../core/adapter-host.js';
import type { Message } from '../../core/message.js';
import type { ReaderBackpressure } from './fifo/reader-backpressure.js';

const REPLAY_MESSAGES_PER_SLICE = 256;

/** One subscription of a client. It delivers each value as it was at `publish`, and a replay in slices. */
export class ClientConsumer extends HandlerConsumer {
  override readonly copiesValues = true;
  override readonly gate: CapacityGate;

  private replayedCount = 0;

  constructor(
    spec: ConsumerSpec,
    private readonly deliver: (message: Message) => void,
    private readonly backpressure: ReaderBackpressure,
  ) {
    super(spec, (message) => this.handleMessage(message));

    this.gate = new CapacityGate(this, (share) => backpressure.isCongested || this.isAbove(share));
  }

  override accept(message: Message): void {
    // During a replay, a live message is queued instead of serialized.
    try {
      super.accept(this.replayIterator === undefined ? message : { ...message, value: copyValue(message.value) });
    } catch (error) {
      // A getter in the value has thrown.
      this.fail(error, message);
    }
    if (this.endReason !== undefined) return;
    this.backpressure.recordEnqueue();
    this.gate.signalIfCongested();
  }

  /** `ready` also waits for the replay, so the reply to SUBSCRIBE follows it. */
  override replay(messages: Iterator<Message>): void {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.addReadyCondition(promise);
    this.onEnd(resolve);
    super.replay({
      next() {
        const result = messages.next();
        if (result.done) resolve();
        return result;
      },
    });
  }

  private handleMessage(message: Message): Promise<void> | undefined {
    this.deliver(message);
    const isEndOfSlice = this.replayIterator !== undefined && ++this.replayedCount % REPLAY_MESSAGES_PER_SLICE === 0;
    return isEndOfSlice ? setImmediate() : undefined;
  }
}
