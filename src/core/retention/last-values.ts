import type { EncodedValueSource } from '../../codec/encoded-value-source.js';
import { copyString, isSliceable } from '../../codec/strings.js';
import { getPrimitiveSize, VIEW_BYTES } from '../heap-sizes.js';
import { createMessage, type Message, NO_HEADERS, type Sender } from '../message.js';
import { SizeEstimator } from '../size-estimator.js';
import { growArray, NONE } from './columns.js';
import { CompactionQueue } from './compaction-queue.js';
import { HashIndex } from './hash-index.js';
import { SlotNames } from './slot-names.js';
import { copyToSnapshot, decodeSnapshot, type Snapshot } from './snapshot.js';
import { copyValue, ValueCopier } from './value-copy.js';

const INITIAL_CAPACITY = 64;
/** One row of every column, and the header of the topic string. */
const SLOT_BYTES = 96;
const METADATA_BYTES = 64;
/** A shorter Buffer is stored as a string, which is faster to create, smaller, and pins no Buffer pool. */
const MAX_STRING_BYTES = 4096;

/** How a slot's content represents its value. */
enum Form {
  Copy = 0,
  /** A Latin-1 string that holds the bytes of a Buffer. */
  Bytes = 1,
  Snapshot = 2,
}

function restoreContent(content: unknown, form: Form): unknown {
  if (form === Form.Snapshot) return decodeSnapshot(content as Snapshot);
  return form === Form.Bytes ? Buffer.from(content as string, 'latin1') : copyValue(content);
}

export interface LastValueLimits {
  readonly maxLastValues: number;
  readonly maxLastValueBytes: number;
  /** The sender of most messages, which is therefore not stored for each. */
  readonly sender: Sender | undefined;
}

/** The fields of a message that differ from those of a plain `publish`. */
interface MetadataFields extends Pick<Message, 'headers' | 'type' | 'sender'> {
  readonly local: boolean;
}

/** An immutable copy that owns its strings. Consecutive messages with the same fields share one. */
interface Metadata extends MetadataFields {
  readonly sizeBytes: number;
}

/** One last value. It stays valid after its slot is overwritten, and `toMessage` turns it into a message. */
export interface LastValue {
  readonly topic: string;
  readonly timestamp: number;
  readonly content: unknown;
  readonly form: Form;
  readonly metadata: Metadata | undefined;
}

/**
 * A copy of the last message of each undeclared topic, within a count and a size limit. It is on the path of every
 * publish, so it is a hash table over columns: a Map of message objects costs several times as much when topics never repeat.
 */
export class LastValues {
  size = 0;
  bytes = 0;
  evicted = 0;
  /** Recorded with each write, so that a cursor can tell which values are newer than itself. */
  epoch = 0;
  /** By slot. A free slot has none. */
  readonly topics: (string | undefined)[] = [undefined];
  readonly names = new SlotNames(this.topics);
  /** Never modified in place, and never passed to a reader. */
  private readonly contents: unknown[] = [undefined];
  private readonly metadata: (Metadata | undefined)[] = [undefined];
  private forms = new Uint8Array(INITIAL_CAPACITY + 1);
  private timestamps = new Float64Array(INITIAL_CAPACITY + 1);
  private epochs = new Float64Array(INITIAL_CAPACITY + 1);
  private sizes = new Float64Array(INITIAL_CAPACITY + 1);
  /** Set when a topic is published again. Eviction skips such a slot once (the clock algorithm). */
  private republished = new Uint8Array(INITIAL_CAPACITY + 1);
  private clockHand = 0;
  private readonly byHash = new HashIndex();
  private readonly freeSlots: number[] = [];
  private readonly compactionQueue: CompactionQueue;
  /** The last argument and result of `copyMetadata`. */
  private lastFields: MetadataFields | undefined = undefined;
  private lastMetadata: Metadata | undefined = undefined;
  private readonly estimator = new SizeEstimator();

  constructor(
    private readonly limits: LastValueLimits,
    private readonly hash: (topic: string) => number,
  ) {
    const periodBytes = limits.maxLastValueBytes / 3;
    this.compactionQueue = new CompactionQueue(periodBytes, (slot, estimator) => this.compact(slot, estimator));
  }

  /**
   * Returns the slot of `topic`, or NONE. `hint` is the previous result for `topic`, or NONE. If `encoded` has the bytes
   * of an object, they are retained, which is several times cheaper than a deep copy.
   */
  retainMessage(hint: number, topic: string, message: Message, local: boolean, encoded?: EncodedValueSource): number {
    const { value, timestamp, headers, type, sender } = message;
    const isPlain = headers === NO_HEADERS && type === undefined && sender === this.limits.sender && !local;
    const snapshot = typeof value === 'object' ? encoded?.copyEncodedValue(copyToSnapshot) : undefined;
    const metadata = isPlain ? undefined : this.copyMetadata(message, local);
    return this.retainValue(hint, topic, value, timestamp, metadata, snapshot);
  }

  /** Like `retainMessage`, without a Message. `metadata` is undefined for a plain publish by the default sender. */
  retainValue(
    hint: number,
    topic: string,
    value: unknown,
    timestamp: number,
    metadata?: Metadata,
    snapshot?: string | Buffer,
  ): number {
    let content = value;
    let contentBytes: number;
    let needsCompaction = false;
    let form = Form.Copy;
    if (typeof value !== 'object') {
      contentBytes = getPrimitiveSize(value);
      needsCompaction = typeof value === 'string' && isSliceable(value);
    } else if (snapshot !== undefined) {
      content = snapshot;
      contentBytes = typeof snapshot === 'string' ? getPrimitiveSize(snapshot) : VIEW_BYTES + snapshot.length;
      form = Form.Snapshot;
    } else if (ArrayBuffer.isView(value) && value instanceof Buffer && value.length <= MAX_STRING_BYTES) {
      content = value.toString('latin1');
      contentBytes = getPrimitiveSize(content);
      form = Form.Bytes;
    } else {
      const copier = new ValueCopier(this.limits.maxLastValueBytes);
      try {
        content = copier.copy(value);
      } catch {
        // A getter or a proxy threw. The message is still delivered, and the previous value is out of date.
        return this.reject(topic);
      }
      ({ sizeBytes: contentBytes, needsCompaction } = copier);
    }
    const slot = this.reserveSlot(hint, topic, contentBytes + (metadata?.sizeBytes ?? 0));
    if (slot === NONE) return NONE;
    this.contents[slot] = content;
    this.metadata[slot] = metadata;
    this.timestamps[slot] = timestamp;
    this.forms[slot] = form;
    this.epochs[slot] = this.epoch;
    if (needsCompaction || (slot !== hint && isSliceable(topic))) this.compactionQueue.add(slot, timestamp);
    return slot;
  }

  /** The slot of `topic`, or NONE. */
  findSlot(topic: string): number {
    return this.size === 0 ? NONE : this.findSlotByHash(topic, this.hash(topic));
  }

  getEpoch(slot: number): number {
    return this.epochs[slot];
  }

  /** Whether the value in `slot` was published with `local`. */
  isLocal(slot: number): boolean {
    return this.metadata[slot]?.local ?? false;
  }

  getLastValue(slot: number): LastValue {
    return {
      topic: this.topics[slot] as string,
      timestamp: this.timestamps[slot],
      content: this.contents[slot],
      form: this.forms[slot],
      metadata: this.metadata[slot],
    };
  }

  /** Each call returns a copy of its own. */
  toMessage({ topic, timestamp, content, form, metadata }: LastValue): Message {
    const value = restoreContent(content, form);
    if (metadata === undefined)
      return createMessage(topic, value, timestamp, NO_HEADERS, true, undefined, this.limits.sender);
    const { headers, type, sender } = metadata;
    const senderCopy = sender === this.limits.sender ? sender : copyValue(sender);
    return createMessage(
      topic,
      value,
      timestamp,
      headers === NO_HEADERS ? headers : { ...headers },
      true,
      type,
      senderCopy,
    );
  }

  /** Returns undefined if `slot` is NONE. */
  readMessage(slot: number): Message | undefined {
    return slot === NONE ? undefined : this.toMessage(this.getLastValue(slot));
  }

  delete(topic: string): boolean {
    const slot = this.findSlot(topic);
    if (slot !== NONE) this.freeSlot(slot);
    return slot !== NONE;
  }

  private copyMetadata({ headers, type, sender }: Message, local: boolean): Metadata {
    const last = this.lastFields;
    if (last?.headers === headers && last.type === type && last.sender === sender && last.local === local) {
      return this.lastMetadata as Metadata;
    }
    const copier = new ValueCopier(Infinity, this.estimator);
    const copy = {
      headers: headers === NO_HEADERS ? headers : copier.copy(headers),
      type: copier.copy(type),
      sender: sender === this.limits.sender ? sender : copier.copy(sender),
      local,
      sizeBytes: METADATA_BYTES + copier.sizeBytes,
    };
    this.lastFields = { headers, type, sender, local };
    this.lastMetadata = copy;
    return copy;
  }

  /** Returns the slot of `topic`, charged for `contentBytes`, or NONE if that alone exceeds `maxLastValueBytes`. */
  private reserveSlot(hint: number, topic: string, contentBytes: number): number {
    const sizeBytes = SLOT_BYTES + topic.length + contentBytes;
    if (sizeBytes > this.limits.maxLastValueBytes) return this.reject(topic);
    let slot = hint;
    if (hint !== NONE && this.topics[hint] === topic) {
      this.republished[slot] = 1;
      // Only a cached route has a hint, and its topic is interned. With that string, the next comparison is of pointers.
      this.topics[slot] = topic;
    } else slot = this.claimSlot(topic);
    if (sizeBytes !== this.sizes[slot]) this.resize(slot, sizeBytes);
    return slot;
  }

  private reject(topic: string): number {
    this.delete(topic);
    this.evicted++;
    return NONE;
  }

  private compact(slot: number, estimator: SizeEstimator): void {
    const topic = this.topics[slot];
    if (topic === undefined) return;
    const copier = new ValueCopier(Infinity, estimator);
    const content = copier.copy(this.contents[slot]);
    // A getter of a shared object may have published.
    if (this.topics[slot] !== topic) return;
    this.topics[slot] = copyString(topic);
    this.contents[slot] = content;
    const sizeBytes = SLOT_BYTES + topic.length + copier.sizeBytes + (this.metadata[slot]?.sizeBytes ?? 0);
    if (sizeBytes > this.limits.maxLastValueBytes) this.reject(topic);
    else this.resize(slot, sizeBytes);
  }

  private findSlotByHash(topic: string, hash: number): number {
    let slot = this.byHash.findFirst(hash);
    while (slot !== NONE && this.topics[slot] !== topic) slot = this.byHash.findNext(slot);
    return slot;
  }

  private claimSlot(topic: string): number {
    const hash = this.hash(topic);
    let slot = this.findSlotByHash(topic, hash);
    if (slot !== NONE) {
      this.republished[slot] = 1;
      return slot;
    }
    if (this.size < this.limits.maxLastValues) {
      slot = this.freeSlots.pop() ?? this.addSlot();
      this.size++;
    } else {
      slot = this.selectVictim();
      this.byHash.remove(slot);
      this.evicted++;
    }
    this.topics[slot] = topic;
    this.byHash.add(hash, slot);
    this.names.markChanged(slot);
    return slot;
  }

  private selectVictim(): number {
    for (;;) {
      const slot = this.clockHand + 1 < this.topics.length ? this.clockHand + 1 : 1;
      this.clockHand = slot;
      if (this.republished[slot] === 1) this.republished[slot] = 0;
      else if (this.topics[slot] !== undefined) return slot;
    }
  }

  /** Evicts other slots to stay within `maxLastValueBytes`, which `sizeBytes` must not exceed. */
  private resize(slot: number, sizeBytes: number): void {
    this.bytes += sizeBytes - this.sizes[slot];
    this.sizes[slot] = sizeBytes;
    while (this.bytes > this.limits.maxLastValueBytes) {
      const victim = this.selectVictim();
      if (victim === slot) continue;
      this.freeSlot(victim);
      this.evicted++;
    }
  }

  private freeSlot(slot: number): void {
    this.byHash.remove(slot);
    this.topics[slot] = undefined;
    this.contents[slot] = undefined;
    this.metadata[slot] = undefined;
    this.bytes -= this.sizes[slot];
    this.sizes[slot] = 0;
    this.republished[slot] = 0;
    this.size--;
    this.freeSlots.push(slot);
    this.names.markChanged(slot);
  }

  private addSlot(): number {
    const slot = this.topics.length;
    if (slot === this.timestamps.length) this.grow((slot - 1) * 2);
    this.topics.push(undefined);
    this.contents.push(undefined);
    this.metadata.push(undefined);
    return slot;
  }

  private grow(capacity: number): void {
    const length = capacity + 1;
    this.forms = growArray(this.forms, length);
    this.timestamps = growArray(this.timestamps, length);
    this.epochs = growArray(this.epochs, length);
    this.sizes = growArray(this.sizes, length);
    this.republished = growArray(this.republished, length);
  }
}
