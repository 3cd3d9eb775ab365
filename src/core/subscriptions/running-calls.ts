import { findAwaiter, getAwaitingFunctionIds, observeCall } from '../awaiter.js';
import type { CapacityGate } from '../backpressure/capacity-gate.js';
import type { Message } from '../message.js';

/** A consumer that calls an async handler. */
export interface CallOwner {
  fail(error: unknown, message: Message | undefined, messageCount: number): void;
  /** Called when one of its calls is no longer in flight. */
  callEnded(messageCount: number): void;
  getGate(): CapacityGate;
}

/** The reader of an iterator. */
export interface Loop {
  /** Identifies the function that contains its `for await`. */
  readonly functionId: string | undefined;
  /** Makes `close()` stop waiting for it. */
  stopDraining(): void;
  getGate(): CapacityGate;
}

/** A larger pool of `Call` objects is discarded when all of them are idle. */
const MAX_IDLE_POOL_SIZE = 1024;

/** Tracks one promise at a time. It is pooled, so that tracking allocates no closure. */
class Call {
  owner: CallOwner | undefined = undefined;
  message: Message | undefined = undefined;
  messageCount = 0;
  ended: Promise<void> | undefined = undefined;
  isReleased = false;

  constructor(private readonly free: (call: Call) => void) {}

  readonly end = (): void => {
    const { owner, isReleased, messageCount } = this;
    this.owner = this.message = this.ended = undefined;
    this.isReleased = false;
    this.free(this);
    if (!isReleased) owner?.callEnded(messageCount);
  };

  readonly fail = (error: unknown): void => {
    this.owner?.fail(error, this.message, this.messageCount);
    this.end();
  };
}

/** The async handler calls and loop bodies that are in flight on one router. */
export class RunningCalls {
  private pool: Call[] = [];
  private idle: Call[] = [];
  private readonly loops = new Set<Loop>();

  track(owner: CallOwner, promise: Promise<unknown>, message: Message, messageCount: number): void {
    const call = this.idle.pop() ?? this.createCall();
    call.owner = owner;
    call.message = message;
    call.messageCount = messageCount;
    call.ended = observeCall(promise, call.end, call.fail);
  }

  setLoopRunning(loop: Loop, isRunning: boolean): void {
    if (isRunning) this.loops.add(loop);
    else this.loops.delete(loop);
  }

  /** Stops counting the call or loop, if there is one, that awaits the async function from which this is called. */
  releaseAwaiter(): void {
    for (const loop of this.findAwaitingLoops()) loop.stopDraining();
    const call = this.findAwaitingCall();
    if (!call) return;
    call.isReleased = true;
    call.owner?.callEnded(call.messageCount);
  }

  /** The subscription that awaits the async function from which this is called. Loops in one function are all listed. */
  findAwaitingGates(): CapacityGate[] {
    const owner = this.findAwaitingCall()?.owner;
    return [...(owner ? [owner] : []), ...this.findAwaitingLoops()].map((awaiter) => awaiter.getGate());
  }

  private findAwaitingCall(): Call | undefined {
    const inFlight = this.pool.filter(({ ended, isReleased }) => ended !== undefined && !isReleased);
    return findAwaiter(inFlight.map((call) => [call, call.ended as Promise<void>]));
  }

  private findAwaitingLoops(): Loop[] {
    if (this.loops.size === 0) return [];
    const functionIds = getAwaitingFunctionIds();
    return [...this.loops].filter(({ functionId }) => functionId !== undefined && functionIds.has(functionId));
  }

  private createCall(): Call {
    const call = new Call((freed) => {
      if (this.idle.push(freed) <= MAX_IDLE_POOL_SIZE || this.idle.length < this.pool.length) return;
      this.pool = [];
      this.idle = [];
    });
    this.pool.push(call);
    return call;
  }
}
