import { LimitError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { NoResponderError } from '../../transports/errors.js';
import type { MessageKind, WorkQueues } from '../../transports/transport.js';
import type { NetworkContext } from '../connection.js';
import type { Outbox } from '../outbox.js';
import { callAsync, countSendFailure } from '../send-errors.js';
import { type OutboundRequest, type RequestBatch, RequestList, type SendQueue } from './outbound-request.js';

const MAX_BATCH_COUNT = 1024;
const MAX_BATCH_BYTES = 256 * 1024;
const MAX_BACKOFF_MS = 250;
/** In a cluster full workers stay in their queue group, so the next offer may reach one that has capacity. */
const MAX_CLUSTER_RETRIES = 8;

/** The requests for one destination, oldest first. After an offer is not fully accepted, it sends one at a time. */
class RequestSendQueue implements SendQueue {
  private readonly requests = new RequestList();
  private readonly queues: WorkQueues | undefined;
  private pendingOfferCount = 0;
  /** The most requests in one offer. Finite while congested. */
  private window = Infinity;
  private retryCount = 0;
  private backoffMs = 1;
  private pauseTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly sender: RequestSender,
    readonly kind: MessageKind,
    readonly destination: string,
  ) {
    this.queues = kind === 'REQUEST' ? sender.context.transport.queues : undefined;
  }

  get isIdle(): boolean {
    return this.requests.first === undefined && this.pendingOfferCount === 0;
  }

  add(request: OutboundRequest): void {
    if (this.backoffMs > 1 || !this.sender.context.isOnline) request.unpoolBytes();
    this.requests.insert(request, undefined);
  }

  withdraw(request: OutboundRequest): void {
    const { state, bytes, batch } = request;
    if (state === 'accepted') this.queues?.withdraw?.(this.destination, bytes);
    else if (state === 'queued') {
      this.requests.remove(request);
      this.sender.bufferedBytes -= bytes.length;
      if (this.isIdle) this.resume();
    } else if (state === 'offered' && batch && !this.queues?.withdraw) {
      // An offer to a dead worker settles long after the timeout. A broker with `withdraw` still needs the bytes.
      batch[request.batchIndex] = request.batch = undefined;
      this.sender.bufferedBytes -= bytes.length;
    }
  }

  resume(): void {
    clearTimeout(this.pauseTimer);
    this.pauseTimer = undefined;
    this.sendRequests();
  }

  sendRequests(): void {
    while (this.requests.first && this.pauseTimer === undefined && this.sender.context.isOnline) {
      const batch = this.takeBatch(this.queues ? Math.min(this.window, MAX_BATCH_COUNT) : 1);
      if (batch.length === 0) break;
      this.pendingOfferCount++;
      // Congested: the next offer waits for this one, but not for long if its worker has died.
      if (this.window !== Infinity) this.pause(MAX_BACKOFF_MS);
      this.offerBatch(batch).then(
        (acceptedCount) => this.settleBatch(batch, this.queues ? (acceptedCount as number) : 1),
        (error) => this.settleBatch(batch, 0, error ?? 'the transport rejected without an error'),
      );
    }
    if (this.isIdle) this.sender.removeQueue(this);
  }

  /** A method of its own, so that the callbacks of a pending offer do not keep `elements` alive. */
  private offerBatch(batch: OutboundRequest[]): Promise<unknown> {
    const { queues, kind, destination } = this;
    const { transport } = this.sender.context;
    const elements = batch.map(({ bytes }) => bytes);
    return callAsync(() =>
      queues ? queues.offer(destination, elements) : transport.send(kind, destination, elements[0]),
    );
  }

  private takeBatch(maxCount: number): OutboundRequest[] {
    const maxMessageBytes = this.sender.context.transport.maxMessageBytes ?? Infinity;
    const batch: OutboundRequest[] = [];
    for (let byteCount = 0; this.requests.first && batch.length < maxCount && byteCount < MAX_BATCH_BYTES;) {
      const request = this.requests.first;
      this.requests.remove(request);
      if (request.bytes.length > maxMessageBytes) this.rejectOversized(request, maxMessageBytes);
      else {
        request.state = 'offered';
        request.batch = batch;
        request.batchIndex = batch.push(request) - 1;
        byteCount += request.bytes.length;
      }
    }
    return batch;
  }

  /** For a request that was queued before the broker's limit was known. */
  private rejectOversized(request: OutboundRequest, maxMessageBytes: number): void {
    const { length } = request.bytes;
    this.sender.bufferedBytes -= length;
    this.sender.context.counters.unsent++;
    request.state = 'ended';
    const message = `A request for ${describeValue(this.destination)} takes ${length} bytes`;
    request.onFailed(new LimitError('maxMessageBytes', `${message}, more than the broker's ${maxMessageBytes}`));
  }

  private settleBatch(batch: RequestBatch, acceptedCount: number, error?: unknown): void {
    const { sender } = this;
    this.pendingOfferCount--;
    sender.context.counters.sent += acceptedCount;
    const hasNoWorker = error instanceof NoResponderError;
    const failure =
      error === undefined || hasNoWorker ? undefined : countSendFailure(sender.context, error, batch.length);
    let successor = this.requests.first;
    for (let index = 0; index < batch.length; index++) {
      const request = batch[index];
      if (request === undefined) continue;
      request.batch = undefined;
      if (index >= acceptedCount && !failure && request.state !== 'ended') {
        while (successor && successor.serial < request.serial) successor = successor.next;
        if (acceptedCount === 0) request.unpoolBytes();
        this.requests.insert(request, successor);
        continue;
      }
      sender.bufferedBytes -= request.bytes.length;
      if (request.state === 'ended') {
        if (index < acceptedCount) this.queues?.withdraw?.(this.destination, request.bytes);
      } else if (failure) {
        request.state = 'ended';
        request.onFailed(failure);
      } else {
        request.state = 'accepted';
        request.onAccepted();
      }
    }
    if (hasNoWorker) this.requests.failWithoutWorker(error);
    const mayRetry = acceptedCount === 0 && error === undefined && sender.context.transport.isClustered;
    if (mayRetry && this.retryCount++ < MAX_CLUSTER_RETRIES) {
      this.window = Math.min(this.window, batch.length);
      this.resume();
    } else this.updateWindow(acceptedCount, failure !== undefined || acceptedCount === batch.length);
  }

  private updateWindow(acceptedCount: number, isComplete: boolean): void {
    this.retryCount = 0;
    if (isComplete) this.window *= 2;
    else this.window = Math.max(1, acceptedCount * 2);
    if (isComplete || acceptedCount > 0 || this.isIdle) {
      this.backoffMs = 1;
      this.resume();
    } else {
      this.backoffMs = Math.min(this.backoffMs * 2, MAX_BACKOFF_MS);
      this.pause(this.backoffMs);
    }
  }

  private pause(durationMs: number): void {
    clearTimeout(this.pauseTimer);
    this.pauseTimer = setTimeout(() => this.resume(), durationMs).unref();
  }
}

/** Outbound requests, queued while the broker is disconnected or has no capacity or worker for them. */
export class RequestSender {
  /** The bytes of requests that are queued or offered. */
  bufferedBytes = 0;
  private readonly requestQueues = new Map<string, RequestSendQueue>();
  private readonly otherQueues = new Map<string, RequestSendQueue>();
  private readonly dirtyQueues = new Set<RequestSendQueue>();
  private lastSerial = 0;
  private readonly sendDirtyQueues = (): void => {
    const queues = [...this.dirtyQueues];
    this.dirtyQueues.clear();
    for (const queue of queues) queue.sendRequests();
  };

  constructor(
    readonly context: NetworkContext,
    private readonly outbox: Outbox,
  ) {
    context.transport.queues?.setRoomHandler?.((destination) => this.requestQueues.get(destination)?.resume());
  }

  add(kind: MessageKind, destination: string, request: OutboundRequest): void {
    const queues = kind === 'REQUEST' ? this.requestQueues : this.otherQueues;
    let queue = queues.get(destination);
    if (!queue) {
      queue = new RequestSendQueue(this, kind, destination);
      queues.set(destination, queue);
    }
    request.sendQueue = queue;
    request.serial = ++this.lastSerial;
    queue.add(request);
    this.bufferedBytes += request.bytes.length;
    if (this.dirtyQueues.size === 0) this.outbox.runAfterTick(this.sendDirtyQueues);
    this.dirtyQueues.add(queue);
  }

  resume(): void {
    for (const queue of [...this.requestQueues.values(), ...this.otherQueues.values()]) queue.resume();
  }

  removeQueue(queue: RequestSendQueue): void {
    const queues = queue.kind === 'REQUEST' ? this.requestQueues : this.otherQueues;
    if (queues.get(queue.destination) === queue) queues.delete(queue.destination);
  }
}
