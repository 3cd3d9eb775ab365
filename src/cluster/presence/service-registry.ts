import type { Sender } from '../../core/message.js';
import type { Bus } from '../../core/pipeline/bus.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender, Recipient } from '../control-sender.js';
import type { DecodedEnvelope } from '../envelopes/decoded-envelope.js';
import type { Barrier } from './barrier.js';
import type { Announcement, PeerTable, RecordChange, ServiceRecord } from './peer-table.js';

/** How long a node that has connected waits for announcements before a lookup can fail. */
const DISCOVERY_MS = 250;

/** A pending search for a handler. `retry` returns true if it has now succeeded. */
export interface Lookup {
  /** Whether it may end before `DISCOVERY_MS` have passed since connecting. */
  readonly skipsDiscovery?: boolean;
  retry(): boolean;
  fail(): void;
}

/** Announces this node's handlers and terminals, and updates `peers` from the announcements of other nodes. */
export class ServiceRegistry {
  /** This node's records, by their handler or terminal. */
  private readonly localRecords = new Map<object, RecordChange>();
  private readonly unannounced = new Map<number, ServiceRecord | undefined>();
  private lastNumber = 0;
  /** Maps each lookup to the number of the first echo that is sent after it started. */
  private readonly lookups = new Map<Lookup, number>();
  private lastEcho = 0;
  private isEchoScheduled = false;
  private discoveryTimer: NodeJS.Timeout | undefined = undefined;
  private revision = 0;
  private isAnnounced = false;
  private pendingAnnouncement: Promise<void> | undefined = undefined;

  constructor(
    private readonly context: NetworkContext,
    private readonly bus: Pick<Bus, 'state'>,
    private readonly instance: Sender,
    private readonly control: ControlSender,
    private readonly barrier: Pick<Barrier, 'synchronize'>,
    readonly peers: PeerTable,
  ) {}

  /** Called at each connection. */
  join(): void {
    this.control.sendPresence(undefined, 'hello');
    if (this.revision > 0) this.announce(undefined);
    clearTimeout(this.discoveryTimer);
    this.discoveryTimer = setTimeout(() => {
      this.discoveryTimer = undefined;
      this.sendEcho();
    }, DISCOVERY_MS).unref();
  }

  /** Registers `owner`, or without a `record` unregisters it. Resolves when the broker has delivered the change. */
  setRecord(owner: object, record?: ServiceRecord): Promise<void> {
    const number = this.localRecords.get(owner)?.[0] ?? ++this.lastNumber;
    if (record) this.localRecords.set(owner, [number, record]);
    else this.localRecords.delete(owner);
    this.unannounced.set(number, record);
    this.pendingAnnouncement ??= new Promise((resolve) => {
      queueMicrotask(() =>
        this.context.runWhenOnline(() => {
          this.pendingAnnouncement = undefined;
          this.announceChanges();
          // A broker delivers one client's messages in order, so this node's echo follows the announcement.
          this.startLookup({
            skipsDiscovery: true,
            retry: () => false,
            fail: () => resolve(this.barrier.synchronize()),
          });
        }),
      );
    });
    return this.pendingAnnouncement;
  }

  /** Retries `lookup` at each announcement, and fails it once all earlier announcements have been received. */
  startLookup(lookup: Lookup): void {
    this.lookups.set(lookup, this.lastEcho + 1);
    if (this.isEchoScheduled) return;
    this.isEchoScheduled = true;
    queueMicrotask(() => this.sendEcho());
  }

  cancelLookup(lookup: Lookup): void {
    this.lookups.delete(lookup);
  }

  receive({ address: verb, id, origin, value }: DecodedEnvelope): void {
    if (origin === this.context.origin) {
      if (verb === 'echo') this.receiveEcho(id as number, value === true);
      return;
    }
    const from = origin as number;
    const revision = id as number;
    if (verb === 'hello' && this.isAnnounced) this.announce(from);
    else if (verb === 'bye') this.peers.removePeer(from);
    else if (verb === 'beat' && !this.peers.refreshIfCurrent(from, revision)) this.control.sendPresence(from, 'hello');
    else if (verb === 'here' || verb === 'change') {
      if (verb === 'here') this.peers.applyAnnouncement(from, revision, value);
      else if (!this.peers.applyChanges(from, revision, value)) this.control.sendPresence(from, 'hello');
      for (const lookup of this.lookups.keys()) if (lookup.retry()) this.lookups.delete(lookup);
    }
  }

  close(): void {
    if (this.isAnnounced) this.control.sendPresence(undefined, 'bye');
    this.isAnnounced = false;
    clearTimeout(this.discoveryTimer);
    this.peers.clear();
    this.receiveEcho(Infinity, true);
  }

  sendHeartbeat(): void {
    if (this.isAnnounced) this.control.sendPresence(undefined, 'beat', this.revision);
    this.peers.expirePeers(this.context.heartbeat);
    this.sendEcho();
  }

  private sendEcho(): void {
    this.isEchoScheduled = false;
    if (this.lookups.size > 0)
      this.control.sendPresence(this.context.origin, 'echo', ++this.lastEcho, this.discoveryTimer === undefined);
  }

  private receiveEcho(number: number, isDiscovered: boolean): void {
    for (const [lookup, echoNumber] of this.lookups) {
      if (echoNumber > number || !(isDiscovered || lookup.skipsDiscovery)) continue;
      this.lookups.delete(lookup);
      lookup.fail();
    }
  }

  private announceChanges(): void {
    if (this.isAnnounced && this.localRecords.size > 0) {
      for (const chunk of this.control.splitIntoChunks(this.unannounced))
        this.control.sendPresence(undefined, 'change', ++this.revision, chunk);
    } else {
      this.revision++;
      this.announce(undefined);
    }
    this.unannounced.clear();
  }

  private announce(recipient: Recipient): void {
    if (this.bus.state === 'closed') return;
    const total = this.localRecords.size;
    this.isAnnounced = total > 0;
    if (!this.isAnnounced) {
      this.control.sendPresence(recipient, 'bye');
      return;
    }
    let from = 0;
    for (const listings of this.control.splitIntoChunks(this.localRecords.values())) {
      const announcement: Announcement = {
        instance: this.instance,
        heartbeat: this.context.heartbeat,
        listings,
        from,
        total,
      };
      this.control.sendPresence(recipient, 'here', this.revision, announcement);
      from += listings.length;
    }
  }
}
