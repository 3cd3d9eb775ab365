import type { Meta } from './meta.js';
import type { Entry, PersistentTopic, TopicSource } from './persistence.js';
import { decodeSnapshot } from './snapshot.js';

type PolicyFields = Pick<Policy, 'retain' | 'persistent' | 'metaSnapshot'>;

/** The retention settings and meta of one declared topic, or of every topic that a pattern matches. */
export class Policy {
  retain = 0;
  persistent = false;
  /** The whole meta. It is decoded for each reader, so none can change it. */
  metaSnapshot = '';

  get meta(): Meta {
    return decodeSnapshot(this.metaSnapshot) as Meta;
  }

  setPolicy({ retain, persistent, metaSnapshot }: PolicyFields): this {
    this.retain = retain;
    this.persistent = persistent;
    this.metaSnapshot = metaSnapshot;
    return this;
  }
}

/** One declared topic and its history. Entries have consecutive sequence numbers, from `oldest` to `next - 1`. */
export class DeclaredTopic extends Policy implements TopicSource {
  readonly key: string;
  /** The address in the syntax in which it was declared. */
  address: string;
  declaredAt = 0;
  /** Whether its meta came from a pattern of the `topics` option. */
  inherited = false;
  /**
   * Whether its meta is withheld from other nodes: it was declared `local`, or by a pattern and has had only `local`
   * messages.
   */
  local = false;
  stored: PersistentTopic | undefined = undefined;
  /** The retention epoch in which its newest entry was published. */
  epoch = 0;
  oldest = 0;
  next = 0;
  /**
   * Entry `n` is at index `(n - base) % retain`. A topic that retains one value, as most do, stores it without an
   * array.
   */
  private ringBuffer: Entry[] | Entry | undefined = undefined;
  private base = 0;

  constructor(key: string, address: string) {
    super();
    this.key = key;
    this.address = address;
  }

  get length(): number {
    return this.next - this.oldest;
  }

  /** False when the store asks publishers to flush. */
  get hasCapacity(): boolean {
    return this.stored === undefined || this.stored.hasCapacity;
  }

  getEntry(sequence: number): Entry {
    const { ringBuffer } = this;
    return Array.isArray(ringBuffer) ? ringBuffer[(sequence - this.base) % this.retain] : (ringBuffer as Entry);
  }

  push(entry: Entry, epoch: number): void {
    this.epoch = epoch;
    if (Array.isArray(this.ringBuffer)) this.ringBuffer[(this.next - this.base) % this.retain] = entry;
    else this.ringBuffer = entry;
    this.next++;
    if (this.length > this.retain) this.oldest++;
    this.stored?.markAppended(entry);
  }

  /** Up to `count` of the newest entries, oldest first. */
  getNewestEntries(count: number): Entry[] {
    const entries = new Array<Entry>(Math.min(count, this.length));
    for (let index = 0; index < entries.length; index++)
      entries[index] = this.getEntry(this.next - entries.length + index);
    return entries;
  }

  /** Keeps the newest `policy.retain` entries. */
  override setPolicy(policy: PolicyFields): this {
    const keptEntries = policy.retain === this.retain ? undefined : this.getNewestEntries(policy.retain);
    super.setPolicy(policy);
    if (keptEntries) this.restore(keptEntries, this.next);
    return this;
  }

  /** Replaces the history with `entries`, of which the last has the sequence number `next - 1`. */
  restore(entries: Entry[], next: number): void {
    this.ringBuffer = this.retain > 1 ? entries : entries[0];
    this.next = next;
    this.oldest = next - entries.length;
    this.base = this.oldest;
  }
}
