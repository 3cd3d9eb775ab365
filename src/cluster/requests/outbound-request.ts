import { copyUnpooled } from '../../common/bytes.js';
import type { MessageKind } from '../../transports/transport.js';

export interface SendQueue {
  readonly kind: MessageKind;
  /** Releases `request` from its current state. */
  withdraw(request: OutboundRequest): void;
}

/** The requests of one offer. A slot is cleared when its request is withdrawn. */
export type RequestBatch = (OutboundRequest | undefined)[];

/** An encoded request. Until it is offered, withdrawing it has no effect on other nodes. */
export abstract class OutboundRequest {
  state: 'queued' | 'offered' | 'accepted' | 'ended' = 'queued';
  sendQueue: SendQueue | undefined = undefined;
  previous: OutboundRequest | undefined = undefined;
  next: OutboundRequest | undefined = undefined;
  serial = 0;
  /** Set while `state` is 'offered'. */
  batch: RequestBatch | undefined = undefined;
  batchIndex = 0;
  private isUnpooled = false;

  constructor(
    public bytes: Uint8Array,
    /** Whether it stays queued while there is no worker and the broker has no queue. */
    readonly waitsForWorker: boolean,
  ) {}

  abstract onAccepted(): void;
  abstract onFailed(error: Error): void;

  withdraw(): void {
    this.sendQueue?.withdraw(this);
    this.state = 'ended';
  }

  /** For a request that may stay queued for long: a slice would keep its whole pool or offer alive. */
  unpoolBytes(): void {
    if (!this.isUnpooled && this.bytes.buffer.byteLength > 2 * this.bytes.length) this.bytes = copyUnpooled(this.bytes);
    this.isUnpooled = true;
  }
}

/** Queued requests, oldest first. It is a linked list because any of them may be withdrawn. */
export class RequestList {
  first: OutboundRequest | undefined = undefined;
  private last: OutboundRequest | undefined = undefined;
  /** The number of requests whose `waitsForWorker` is false. */
  private failFastCount = 0;

  /** Appends `request` if `successor` is undefined. */
  insert(request: OutboundRequest, successor: OutboundRequest | undefined): void {
    request.state = 'queued';
    request.next = successor;
    request.previous = successor ? successor.previous : this.last;
    if (request.previous) request.previous.next = request;
    else this.first = request;
    if (successor) successor.previous = request;
    else this.last = request;
    if (!request.waitsForWorker) this.failFastCount++;
  }

  remove(request: OutboundRequest): void {
    const { previous, next } = request;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    request.previous = request.next = undefined;
    if (!request.waitsForWorker) this.failFastCount--;
  }

  /** Fails each request whose `waitsForWorker` is false. */
  failWithoutWorker(error: Error): void {
    let next: OutboundRequest | undefined;
    for (let request = this.first; request && this.failFastCount > 0; request = next) {
      next = request.next;
      if (request.waitsForWorker) continue;
      request.withdraw();
      request.onFailed(error);
    }
  }
}
