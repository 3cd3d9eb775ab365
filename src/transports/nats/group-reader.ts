import { randomUUID } from 'node:crypto';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { Msg } from '@nats-io/transport-node';
import { asBuffer } from '../../common/bytes.js';
import { createDeferred } from '../../common/deferred.js';
import type { WaitGroup } from '../../common/wait-group.js';
import { SubscriptionError } from '../errors.js';
import type { QueueReader, Taken } from '../transport.js';
import { unpackOffer } from './batch.js';
import { formatPauseNotice } from './offer-pauses.js';
import type { Session } from './session.js';
import type { Subjects } from './subjects.js';
import type { RetryingSubscription } from './subscription.js';

export interface ReaderHost {
  readonly subjects: Subjects;
  readonly capacitySubject: string;
  /** Sends a caller the count of its elements that were taken. */
  acknowledge(reply: string | undefined, count: number): void;
  /** The readers that are leaving a cluster. The connection stays open until they have left. */
  readonly pendingStops: WaitGroup;
  removeReader(reader: GroupReader): void;
}

interface Offer {
  readonly reply: string | undefined;
  readonly elements: Buffer[];
  readonly deadline: number;
  takenCount: number;
}

const QUEUE_GROUP = 'workers';
/** How long an offer waits for this worker to have capacity, before the rest of it is rejected. */
const GRACE_MS = 5;
/** In a cluster, a stopped worker leaves its queue groups after this long without an offer. */
const IDLE_BEFORE_LEAVE_MS = 100;
const MAX_LEAVE_DELAY_MS = 1000;

/**
 * Turns the offers that NATS pushes into a pull interface. A full worker rejects offers. On a single server it also
 * leaves the queue group. In a cluster it stays, because a server drops an offer that arrives on a route after the last
 * local member has left, and the caller is not notified.
 */
export class GroupReader implements QueueReader {
  private readonly subscribed = createDeferred();
  readonly ready = this.subscribed.promise;
  private session: Session | undefined = undefined;
  private offerSubscriptions: RetryingSubscription[] = [];
  /** They tell callers that this worker exists while it is out of the queue group. */
  private probeSubscriptions: RetryingSubscription[] = [];
  private readonly offers: Offer[] = [];
  private maxCount = 0;
  private resolveTake: ((taken: Taken[]) => void) | undefined = undefined;
  private graceTimer: NodeJS.Timeout | undefined = undefined;
  private isAccepting = false;
  private isStopped = false;
  /** Whether a message was rejected since callers were last asked to pause. */
  private hasRejected = false;

  constructor(
    private readonly host: ReaderHost,
    private readonly destinations: readonly string[],
  ) {}

  /** Called once for each session. */
  attach(session: Session): void {
    if (this.isStopped) return;
    const { host } = this;
    this.session = session;
    this.offerSubscriptions = [];
    this.probeSubscriptions = this.destinations.map((destination) =>
      session.subscribe(
        host.subjects.getProbeSubject(destination),
        ({ reply }) => this.rejectOffer(reply),
        QUEUE_GROUP,
      ),
    );
    this.isAccepting = false;
    this.startAccepting();
    const subscriptions = [...this.probeSubscriptions, ...this.offerSubscriptions];
    Promise.all(subscriptions.map(({ confirmed }) => confirmed)).then(
      () => this.subscribed.resolve(),
      // After any other error the next session settles `ready`.
      (error) => error instanceof SubscriptionError && this.subscribed.reject(error),
    );
  }

  take(maxCount: number): Promise<Taken[]> {
    if (this.isStopped) return Promise.resolve([]);
    return new Promise((resolve) => {
      this.maxCount = maxCount;
      this.resolveTake = resolve;
      this.rejectExpiredOffers();
      if (this.offers.length > 0) this.deliverOffers();
      else this.startAccepting();
    });
  }

  stop(): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.isAccepting = false;
    this.subscribed.resolve();
    const { session } = this;
    if (session?.isClustered && session.isOpen) void this.leaveCluster(session);
    else this.leaveAllGroups();
    this.rejectExpiredOffers();
    this.resolveTake?.([]);
    this.resolveTake = undefined;
  }

  close(): void {
    clearTimeout(this.graceTimer);
    this.host.removeReader(this);
  }

  private startAccepting(): void {
    const { session, host, destinations } = this;
    if (this.isAccepting || !session?.isOpen) return;
    this.isAccepting = true;
    if (this.offerSubscriptions.length === 0) {
      this.offerSubscriptions = destinations.map((destination) =>
        session.subscribe(
          host.subjects.getSubject('REQUEST', destination),
          (offer) => this.receiveOffer(offer),
          QUEUE_GROUP,
        ),
      );
    }
    for (const destination of destinations) session.publishIfOpen(host.capacitySubject, destination);
  }

  /** Drains the subscriptions, so that offers in flight are still acknowledged. */
  private leaveGroup(): void {
    for (const subscription of this.offerSubscriptions.splice(0)) subscription.drain();
  }

  private leaveAllGroups(): void {
    this.leaveGroup();
    for (const subscription of this.probeSubscriptions.splice(0)) subscription.drain();
  }

  /** Pauses the callers, rejects the offers that are still on a route, leaves, and then resumes the callers. */
  private async leaveCluster(session: Session): Promise<void> {
    this.host.pendingStops.add(1);
    const workerId = randomUUID();
    const notifyCallers = (action: 'pause' | 'resume'): void => {
      for (const destination of this.destinations) {
        session.publishIfOpen(this.host.capacitySubject, formatPauseNotice(action, workerId, destination));
      }
    };
    const deadline = performance.now() + MAX_LEAVE_DELAY_MS;
    do {
      this.hasRejected = false;
      notifyCallers('pause');
      await sleep(IDLE_BEFORE_LEAVE_MS);
      // After a blocked event loop the timer fires before pending offers are read.
      await setImmediate();
    } while (this.hasRejected && session.isOpen && performance.now() < deadline);
    this.leaveAllGroups();
    notifyCallers('resume');
    this.host.pendingStops.add(-1);
  }

  private rejectOffer(reply: string | undefined): void {
    this.hasRejected = true;
    this.host.acknowledge(reply, 0);
  }

  private receiveOffer({ reply, data }: Msg): void {
    if (!this.isAccepting) {
      this.rejectOffer(reply);
      return;
    }
    const deadline = performance.now() + GRACE_MS;
    this.offers.push({ reply, elements: unpackOffer(asBuffer(data)), deadline, takenCount: 0 });
    this.deliverOffers();
  }

  private deliverOffers(): void {
    const { offers, resolveTake } = this;
    if (resolveTake) {
      const taken: Taken[] = [];
      while (offers.length > 0 && taken.length < this.maxCount) {
        const offer = offers[0];
        taken.push({ bytes: offer.elements[offer.takenCount++] });
        if (offer.takenCount === offer.elements.length) this.acknowledgeOldestOffer();
      }
      this.resolveTake = undefined;
      resolveTake(taken);
    }
    this.startGraceTimer();
  }

  private startGraceTimer(): void {
    if (this.offers.length > 0) this.graceTimer ??= setTimeout(() => this.handleGraceTimeout(), GRACE_MS);
  }

  private handleGraceTimeout(): void {
    this.graceTimer = undefined;
    if (this.rejectExpiredOffers()) {
      this.isAccepting = false;
      if (!this.session?.isClustered) this.leaveGroup();
    }
    this.startGraceTimer();
  }

  /** Returns whether any offer had expired. */
  private rejectExpiredOffers(): boolean {
    const { offers } = this;
    const initialCount = offers.length;
    while (offers.length > 0 && (this.isStopped || offers[0].deadline <= performance.now())) {
      this.acknowledgeOldestOffer();
    }
    return offers.length < initialCount;
  }

  private acknowledgeOldestOffer(): void {
    const { reply, takenCount } = this.offers.shift() as Offer;
    this.host.acknowledge(reply, takenCount);
  }
}
