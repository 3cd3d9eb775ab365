import { AddressIndex } from '../../address/address-index.js';
import { isTerminal, parseAddress } from '../../address/syntax.js';
import { WireError } from '../../codec/errors.js';
import { describeValue } from '../../common/validation.js';
import type { Sender } from '../../core/message.js';
import type { Settings } from '../../core/options.js';
import { acceptsType } from '../../core/requests/responder-table.js';
import { SizeEstimator } from '../../core/size-estimator.js';
import type { TerminalInfo } from '../../core/terminal-registry.js';
import type { Engine } from '../../engine/engine.js';
import { hasStringFields, isSender, isTerminalLabel } from '../envelopes/decoded-envelope.js';
import { isValidHeartbeat, MAX_MISSED_HEARTBEATS } from '../options.js';

/** The limit on the total size of other nodes' records. */
const MAX_TOTAL_BYTES = 128 << 20;
/** The size of the table and index entries of a peer or a record. */
const ENTRY_OVERHEAD_BYTES = 384;
const INCOMPLETE = -Infinity;

export interface HandlerRecord {
  readonly target: string;
  readonly type?: string;
}

/** A handler or a terminal, as it is announced to other nodes. */
export type ServiceRecord = HandlerRecord | Omit<TerminalInfo, 'instance'>;

/** A record and its number. The record is undefined if it was removed. */
export type RecordChange = [number: number, record: ServiceRecord | undefined];

export interface Announcement {
  readonly instance: Sender;
  readonly heartbeat: number;
  /** One chunk of the node's `total` records, starting at the index `from`. */
  readonly listings: RecordChange[];
  readonly from: number;
  readonly total: number;
}

interface Peer extends Pick<Announcement, 'instance' | 'heartbeat'> {
  /** `INCOMPLETE` until the last chunk of its announcement has arrived. */
  revision: number;
  /** By record number. `unindex` removes a handler from `byTerminal` or `byTarget`. */
  readonly records: Map<number, { record: ServiceRecord; sizeBytes: number; unindex?: () => void }>;
  /** Includes its records. */
  sizeBytes: number;
  /**
   * Milliseconds since its last message, counted in this node's heartbeats so that a local stall does not expire it.
   */
  silenceMs: number;
}

/** The handlers and terminals of the other live nodes. */
export class PeerTable {
  private readonly peers = new Map<number, Peer>();
  private readonly byTerminal: AddressIndex<{ origin: number; type: string | undefined }>;
  private readonly byTarget = new Map<string, Set<HandlerRecord>>();
  private readonly estimator = new SizeEstimator();
  private totalBytes = 0;

  constructor(
    engine: Engine,
    private readonly limits: Settings['limits'],
  ) {
    this.byTerminal = new AddressIndex(engine, limits);
  }

  get size(): number {
    return this.peers.size;
  }

  listTerminals(): TerminalInfo[] {
    return [...this.peers.values()].flatMap(({ records, instance }) =>
      [...records.values()].flatMap(({ record }) => ('target' in record ? [] : { ...record, instance })),
    );
  }

  /** Returns the origins of the nodes that have a handler for `terminal` and `type`. */
  findResponders(terminal: string, type: string | undefined): number[] {
    const matching = this.byTerminal.match(terminal).filter((responder) => acceptsType(responder.type, type));
    return [...new Set(matching.map(({ origin }) => origin))];
  }

  /** Returns a handler that accepts requests of `type` for `target`, which is not a terminal. */
  findHandler(target: string, type: string | undefined): HandlerRecord | undefined {
    for (const handler of this.byTarget.get(target) ?? []) if (acceptsType(handler.type, type)) return handler;
    return undefined;
  }

  /** Applies one chunk of a node's full record list, unless `revision` or a later one is already known. */
  applyAnnouncement(origin: number, revision: number, announcement: unknown): void {
    const { instance, heartbeat, listings, from, total } = Object(announcement);
    if (!isSender(instance) || !isValidHeartbeat(heartbeat)) {
      throw new WireError(
        `Invalid announcement: instance ${describeValue(instance)}, heartbeat ${describeValue(heartbeat)}`,
      );
    }
    const changes = this.checkChanges(listings);
    if (this.refreshIfCurrent(origin, revision)) return;
    if (from === 0) {
      this.removePeer(origin);
      const sizeBytes = this.reserveBytes(instance);
      this.peers.set(origin, {
        instance,
        heartbeat,
        revision: INCOMPLETE,
        records: new Map(),
        silenceMs: 0,
        sizeBytes,
      });
    }
    const peer = this.peers.get(origin);
    if (peer?.revision !== INCOMPLETE || peer.records.size !== from) return;
    for (const change of changes) this.applyChange(origin, peer, change);
    if (peer.records.size === total) peer.revision = revision;
  }

  /** Applies an incremental update. Returns false if the previous revision is unknown. */
  applyChanges(origin: number, revision: number, changes: unknown): boolean {
    const peer = this.peers.get(origin);
    if (peer?.revision === revision - 1) {
      for (const change of this.checkChanges(changes)) this.applyChange(origin, peer, change);
      peer.revision = revision;
    }
    return this.refreshIfCurrent(origin, revision);
  }

  /** Returns whether the node's records are known up to `revision`. If so, resets its `silenceMs`. */
  refreshIfCurrent(origin: number, revision: number): boolean {
    const peer = this.peers.get(origin);
    if (!peer || peer.revision < revision) return false;
    peer.silenceMs = 0;
    return true;
  }

  /** Removes the peers that have missed `MAX_MISSED_HEARTBEATS`. */
  expirePeers(elapsedMs: number): void {
    for (const [origin, peer] of this.peers) {
      if (peer.silenceMs >= peer.heartbeat * MAX_MISSED_HEARTBEATS) this.removePeer(origin);
      peer.silenceMs += elapsedMs;
    }
  }

  removePeer(origin: number): void {
    for (const { unindex } of this.peers.get(origin)?.records.values() ?? []) unindex?.();
    this.totalBytes -= this.peers.get(origin)?.sizeBytes ?? 0;
    this.peers.delete(origin);
  }

  clear(): void {
    for (const origin of this.peers.keys()) this.removePeer(origin);
  }

  private applyChange(origin: number, peer: Peer, [number, record]: RecordChange): void {
    const { records } = peer;
    const sizeBytes = record === undefined ? 0 : this.reserveBytes(record);
    const replaced = records.get(number);
    const replacedBytes = replaced?.sizeBytes ?? 0;
    replaced?.unindex?.();
    this.totalBytes -= replacedBytes;
    peer.sizeBytes += sizeBytes - replacedBytes;
    if (record === undefined) records.delete(number);
    else {
      const unindex = 'target' in record ? this.indexHandler(origin, record) : undefined;
      records.set(number, { record, sizeBytes, unindex });
    }
  }

  /** Returns the size of `record`, or throws if it exceeds the limit. */
  private reserveBytes(record: object): number {
    const sizeBytes = ENTRY_OVERHEAD_BYTES + this.estimator.estimateSize(record);
    if (this.totalBytes + sizeBytes > MAX_TOTAL_BYTES) {
      throw new WireError(
        `Announcement of ${sizeBytes} bytes rejected: other nodes' handlers and terminals take ${this.totalBytes} bytes (limit ${MAX_TOTAL_BYTES})`,
      );
    }
    this.totalBytes += sizeBytes;
    return sizeBytes;
  }

  private indexHandler(origin: number, handler: HandlerRecord): () => void {
    const { target, type } = handler;
    if (isTerminal(target)) {
      const id = this.byTerminal.add(target, { origin, type });
      return () => this.byTerminal.remove(id);
    }
    const handlers = this.byTarget.get(target) ?? new Set();
    this.byTarget.set(target, handlers.add(handler));
    return () => handlers.delete(handler) && handlers.size === 0 && this.byTarget.delete(target);
  }

  private checkChanges(changes: unknown): RecordChange[] {
    const isValidChange = (change: unknown) =>
      Array.isArray(change) &&
      typeof change[0] === 'number' &&
      (change[1] === undefined || this.isServiceRecord(change[1]));
    if (Array.isArray(changes) && changes.every(isValidChange)) return changes;
    throw new WireError(`Invalid announcement: expected [number, record] pairs, not ${describeValue(changes)}`);
  }

  private isServiceRecord(record: unknown): boolean {
    if (!('target' in Object(record))) return isTerminalLabel(record) && hasStringFields(record, 'standpoint');
    const { target, type = '' } = record as HandlerRecord;
    parseAddress(target, this.limits);
    return typeof type === 'string';
  }
}
