import { randomUUID } from 'node:crypto';
import type { Msg } from '@nats-io/transport-node';
import { asBuffer } from '../../common/bytes.js';
import { noop } from '../../common/deferred.js';
import { describeValue } from '../../common/validation.js';
import { WaitGroup } from '../../common/wait-group.js';
import { NoResponderError, OutcomeUnknownError, TransportError } from '../errors.js';
import type { QueueReader, WorkQueues } from '../transport.js';
import { LENGTH_BYTES, packOffer } from './batch.js';
import { GroupReader, type ReaderHost } from './group-reader.js';
import { OfferPauses } from './offer-pauses.js';
import type { Session } from './session.js';
import type { Subjects } from './subjects.js';
import type { RetryingSubscription } from './subscription.js';

/** An offer that awaits its acknowledgement. It holds no reference to the elements. */
interface PendingOffer {
  readonly destination: string;
  readonly count: number;
  readonly createdAt: number;
  /** The subject of its latest message. */
  subject: string;
  /** The queue group was empty, and the latest message asks whether a worker exists that is full. */
  isProbing: boolean;
  resolve(count: number): void;
  reject(error: Error): void;
}

const NO_RESPONDERS_STATUS = 503;
/** An offer that is unacknowledged for this long went to a worker that has died. */
const OFFER_TIMEOUT_MS = 60_000;

/** NATS stores nothing, so an offer goes to one member of a queue group, which replies with the count that it took. */
export class NatsQueues implements WorkQueues, ReaderHost {
  readonly subjects: Subjects;
  readonly capacitySubject: string;
  private readonly inboxPrefix: string;
  private session: Session | undefined = undefined;
  private inbox: RetryingSubscription | undefined = undefined;
  private capacityNotices: RetryingSubscription | undefined = undefined;
  private readonly offers = new Map<number, PendingOffer>();
  private lastOfferId = 0;
  private readonly readers = new Set<GroupReader>();
  readonly pendingStops = new WaitGroup();
  private readonly pauses = new OfferPauses((destination) => this.onCapacity(destination));
  private acknowledgements: [reply: string, count: number][] = [];
  private onCapacity: (destination: string) => void = noop;

  constructor(subjects: Subjects) {
    this.subjects = subjects;
    this.capacitySubject = `${subjects.root}.room`;
    this.inboxPrefix = `${subjects.root}.took.${randomUUID().slice(-12)}.`;
  }

  /** Called once for each session. */
  attach(session: Session): void {
    this.session = session;
    this.capacityNotices = undefined;
    this.inbox = session.subscribe(`${this.inboxPrefix}*`, (message) => this.receiveAcknowledgement(session, message));
    for (const reader of this.readers) reader.attach(session);
  }

  offer(destination: string, elements: readonly Uint8Array[]): Promise<number> {
    return new Promise((resolve, reject) => {
      const { session } = this;
      if (!session?.isOpen) throw new TransportError('NATS is not connected');
      // Without the inbox a worker would run the elements, and the caller could not know.
      const cause = this.inbox?.error;
      if (cause) throw new TransportError(`Requests cannot be acknowledged: ${cause.message}`, { cause });
      if (session.isClustered) this.subscribeToNotices(session);
      if (this.pauses.isPaused(destination)) return resolve(0);
      const { bytes, count } = packOffer(elements, session.maxPayloadBytes);
      const subject = this.subjects.getSubject('REQUEST', destination);
      const id = ++this.lastOfferId;
      session.publish(subject, bytes, this.inboxPrefix + id);
      this.offers.set(id, { destination, count, createdAt: Date.now(), subject, isProbing: false, resolve, reject });
    });
  }

  setRoomHandler(handler: (destination: string) => void): void {
    this.onCapacity = handler;
  }

  open(destinations: readonly string[]): QueueReader {
    const reader = new GroupReader(this, destinations);
    this.readers.add(reader);
    if (this.session?.isOpen) reader.attach(this.session);
    return reader;
  }

  removeReader(reader: GroupReader): void {
    this.readers.delete(reader);
  }

  /** Defers the acknowledgement by two iterations of the event loop, so that it shares a write with the replies. */
  acknowledge(reply: string | undefined, count: number): void {
    if (!reply || this.acknowledgements.push([reply, count]) > 1) return;
    setImmediate(() => this.acknowledgements.length > 0 && setImmediate(() => this.sendAcknowledgements()));
  }

  sendAcknowledgements(): void {
    if (this.acknowledgements.length === 0) return;
    for (const [reply, count] of this.acknowledgements) {
      const bytes = Buffer.allocUnsafe(LENGTH_BYTES);
      bytes.writeUInt32LE(count);
      this.session?.publishIfOpen(reply, bytes);
    }
    this.acknowledgements = [];
  }

  /** Rejects the newest offer on `subject`. An older one may have reached a worker before permission was revoked. */
  rejectDeniedOffer(subject: string, error: TransportError): void {
    let newestId = 0;
    for (const [id, offer] of this.offers) if (offer.subject === subject) newestId = id;
    this.offers.get(newestId)?.reject(error);
    this.offers.delete(newestId);
  }

  /** Stops waiting for the offers that were created before the timestamp `createdBefore`. */
  abortOffers(cause: Error, createdBefore = Infinity): void {
    for (const [id, offer] of this.offers) {
      if (offer.createdAt >= createdBefore) return;
      this.offers.delete(id);
      if (offer.isProbing) offer.resolve(0);
      else offer.reject(new OutcomeUnknownError(cause));
    }
  }

  expireOffers(): void {
    if (this.offers.size === 0) return;
    const cause = new Error(`no worker acknowledged the request within ${OFFER_TIMEOUT_MS} ms`);
    this.abortOffers(cause, Date.now() - OFFER_TIMEOUT_MS);
  }

  /** Resolves when every reader has left its queue groups. */
  async close(): Promise<void> {
    for (const reader of this.readers) {
      reader.stop();
      reader.close();
    }
    await this.pendingStops.waitForIdle();
    this.sendAcknowledgements();
  }

  private subscribeToNotices(session: Session): void {
    this.capacityNotices ??= session.subscribe(this.capacitySubject, (notice) => {
      const text = notice.string();
      if (!this.pauses.applyNotice(text)) this.onCapacity(text);
    });
  }

  private receiveAcknowledgement(session: Session, message: Msg): void {
    const id = Number(message.subject.slice(this.inboxPrefix.length));
    const offer = this.offers.get(id);
    if (!offer) return;
    const { data } = message;
    const hasNoResponders = data.length === 0 && message.headers?.code === NO_RESPONDERS_STATUS;
    if (!hasNoResponders && data.length !== LENGTH_BYTES) return;
    const takenCount = hasNoResponders ? 0 : Math.min(asBuffer(data).readUInt32LE(), offer.count);
    if (takenCount < offer.count) this.subscribeToNotices(session);
    if (hasNoResponders && !offer.isProbing && session.isOpen) {
      offer.isProbing = true;
      offer.subject = this.subjects.getProbeSubject(offer.destination);
      session.publish(offer.subject, '', this.inboxPrefix + id);
      return;
    }
    this.offers.delete(id);
    if (!hasNoResponders) offer.resolve(takenCount);
    else
      offer.reject(
        new NoResponderError(
          `${describeValue(offer.destination)} has no worker, and core NATS does not store requests`,
        ),
      );
  }
}
