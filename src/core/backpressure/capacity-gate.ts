/** The state of the delivery that is in progress. */
export interface DeliveryState {
  /** Whether the producer that began the delivery can wait. */
  readonly canWait: boolean;
  /** Makes that producer's `publish` return false, and its next flush wait for `gate`. */
  signalCongestion(gate: CapacityGate): void;
}

/** The consumer whose queue a gate protects. */
interface GateOwner {
  readonly pattern: string;
  readonly name?: string;
  readonly host: { readonly dispatcher: DeliveryState };
}

/** A node of the wait-for graph, which `CapacityWait` implements. */
export interface GateWait {
  /** Adds the gates for which it waits directly to `gates`. */
  collectGates(gates: Set<CapacityGate>): void;
  /** Releases its optional dependencies that lead back to the subscription that it blocks. */
  releaseOptionalCycles(): void;
}

/** Waiters resume when the queue has shrunk to this share of its high-water mark. */
const LOW_WATER_SHARE = 1 / 4;
/** After this long, they resume at the high-water mark: a slow consumer could need minutes to reach the low one. */
const LOW_WATER_TIMEOUT_MS = 500;

/** Makes producers wait while the queue of one consumer is above its high-water mark. */
export class CapacityGate {
  /** The producers whose `publish` returned false because of it. */
  readonly producers = new Set<{ removeGate(gate: CapacityGate): void }>();
  /** The waits in which the consumer's own handler, loop or threads are blocked. */
  readonly ownWaits = new Set<GateWait>();
  private readonly waiters = new Set<() => void>();
  private resumeShare = LOW_WATER_SHARE;
  private lowWaterTimer: NodeJS.Timeout | undefined = undefined;
  private nextResume: NodeJS.Immediate | undefined = undefined;
  private isClosed = false;

  /** `isAbove(share)` returns whether the queue is above `share` times its high-water mark. */
  constructor(
    readonly consumer: GateOwner,
    private readonly isAbove: (share: number) => boolean,
  ) {}

  get isCongested(): boolean {
    return !this.isClosed && this.isAbove(1);
  }

  /** Call from `accept`, after queuing: makes the current `publish` return false if the queue is congested. */
  signalIfCongested(): void {
    if (this.isCongested) this.consumer.host.dispatcher.signalCongestion(this);
  }

  /** Call when the queue has shrunk. */
  update(): void {
    if (this.producers.size + this.waiters.size === 0 || this.nextResume !== undefined) return;
    if (!this.isAbove(this.resumeShare)) this.resumeWaiter();
  }

  /** Calls `resume` once, when the queue has capacity. */
  addWaiter(resume: () => void): void {
    this.waiters.add(resume);
    this.lowWaterTimer ??= setTimeout(() => {
      this.resumeShare = 1;
      this.update();
    }, LOW_WATER_TIMEOUT_MS).unref();
  }

  removeWaiter(resume: () => void): void {
    if (!this.waiters.delete(resume) || this.waiters.size > 0) return;
    clearTimeout(this.lowWaterTimer);
    this.lowWaterTimer = undefined;
    this.resumeShare = LOW_WATER_SHARE;
  }

  /** Resumes every waiter, and is never congested again. */
  close(): void {
    this.isClosed = true;
    while (this.waiters.size + this.producers.size > 0) this.resumeWaiter();
  }

  /** One waiter for each event loop iteration, so that many concurrent publishers do not overflow the queue together. */
  private resumeWaiter(): void {
    const [resume] = this.waiters;
    if (resume !== undefined) {
      this.removeWaiter(resume);
      resume();
    }
    if (this.waiters.size === 0) {
      for (const producer of this.producers) producer.removeGate(this);
      return;
    }
    this.nextResume ??= setImmediate(() => {
      this.nextResume = undefined;
      if (!this.isCongested) this.resumeWaiter();
    });
  }
}
