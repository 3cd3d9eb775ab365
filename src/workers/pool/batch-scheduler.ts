import { StateField, TARGET_BATCH_MS } from '../protocol/shared-worker-state.js';
import type { EnvelopeRange } from './input-queue.js';
import type { WorkerSupervisor } from './worker-supervisor.js';
import type { WorkerThread } from './worker-thread.js';

/** The maximum number of unconsumed batches per thread when the threads share one queue. */
const MAX_SHARED_QUEUE_BATCHES = 4;
/** The maximum for a thread with its own queue: enough to keep it busy while the event loop is blocked. */
const MAX_PRIVATE_QUEUE_BATCHES = 32;
const BUSY_PENALTY = 2 ** 28;
/** Full batches are sent after this many messages, so that threads work while a publisher does not yield. */
const SEND_INTERVAL_MESSAGES = 32;

/** Decides when messages leave their queue, in what batch size, and for which thread. */
export class BatchScheduler {
  /** Messages added in the current event loop iteration. */
  private addedInTickCount = 0;
  private lastBurstTime = -Infinity;

  /** `isQueueShared` is true if several supervisors read one queue. */
  constructor(
    private readonly supervisors: readonly WorkerSupervisor[],
    private readonly isQueueShared: boolean,
  ) {}

  /** A single message is sent immediately. A burst is sent as batches fill, and its remainder in `endTick`. */
  onMessageAdded(isFrameFull: boolean): void {
    if (this.addedInTickCount++ === 0) {
      setImmediate(() => this.endTick());
      if (isFrameFull || performance.now() - this.lastBurstTime > TARGET_BATCH_MS) this.sendAll();
    } else if (isFrameFull || this.addedInTickCount % SEND_INTERVAL_MESSAGES === 0) this.send(true);
  }

  sendAll(): void {
    do this.send(false);
    while (this.isQueueShared && this.recallForIdleThread());
    for (const supervisor of this.supervisors) supervisor.refTimerIfQueued();
  }

  /** If a thread is idle, recalls a batch that is queued behind a slow message. Returns whether it did. */
  private recallForIdleThread(): boolean {
    if (!this.supervisors.some(({ thread }) => thread?.hasCapacity(1))) return false;
    for (const { thread, queue } of this.supervisors) {
      const range = thread?.hasCapacity(2) ? undefined : thread?.recall();
      if (range === undefined) continue;
      queue.restore([range]);
      return true;
    }
    return false;
  }

  private endTick(): void {
    if (this.addedInTickCount > 1) this.lastBurstTime = performance.now();
    this.addedInTickCount = 0;
    this.sendAll();
  }

  private send(onlyFull: boolean): void {
    for (let supervisor = this.findLeastLoaded(onlyFull); supervisor; supervisor = this.findLeastLoaded(onlyFull)) {
      const { queue } = supervisor;
      const thread = supervisor.thread as WorkerThread;
      const fairShare = this.isQueueShared && !onlyFull ? Math.ceil(queue.length / this.supervisors.length) : Infinity;
      const targetBatchSize = thread.sharedState.read(StateField.TargetBatchSize);
      // Below 1/8 of `targetBatchSize`, the cost of a task outweighs an even distribution.
      thread.send(
        queue.take(Math.max(1, Math.min(targetBatchSize, Math.max(fairShare, targetBatchSize >> 3)))) as EnvelopeRange,
      );
    }
  }

  /** Considers only the supervisors that have both a batch to send and capacity for it. */
  private findLeastLoaded(onlyFull: boolean): WorkerSupervisor | undefined {
    let best: WorkerSupervisor | undefined;
    let minLoad = Infinity;
    for (const supervisor of this.supervisors) {
      const { thread, queue } = supervisor;
      if (thread === undefined || queue.length === 0) continue;
      // A thread that has consumed all its batches is idle, even if async handlers keep them open.
      const load = thread.hasCapacity(1) ? thread.load : thread.load + BUSY_PENALTY;
      if (load >= minLoad) continue;
      const targetBatchSize = thread.sharedState.read(StateField.TargetBatchSize);
      if (onlyFull && !queue.hasBatchOf(targetBatchSize)) continue;
      const sharedDepth = targetBatchSize === 0 ? 1 : MAX_SHARED_QUEUE_BATCHES;
      if (!thread.hasCapacity(this.isQueueShared ? sharedDepth : MAX_PRIVATE_QUEUE_BATCHES)) continue;
      best = supervisor;
      minLoad = load;
    }
    return best;
  }
}
