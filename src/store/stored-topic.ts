import type { Entry, PersistentTopic, TopicSource } from '../core/retention/persistence.js';
import type { RecordArena } from './arena.js';
import { createDeclarationKey, encodeDeclaration, encodeEntry, getRecordSize, type Key } from './records.js';

/** The part of the store that a `StoredTopic` uses. */
export interface TopicHost {
  readonly hasCapacity: boolean;
  markDirty(topic: StoredTopic, bytes: number): void;
}

export interface RecordWriter {
  put(key: Key, record: Uint8Array): unknown;
  remove(key: Key): unknown;
}

/** The committed state of one topic. */
export interface DiskState {
  readonly oldest: number;
  readonly next: number;
  /** Entry `n` is in slot `n % retain`, so a full history is overwritten and needs no deletions. */
  readonly retain: number;
  /** The version of the stored declaration, or 0 if there is none. */
  readonly declarationVersion: number;
}

/**
 * Added to the size of each record that a commit will write. lmdb keeps objects for each until the commit ends and
 * takes about half a microsecond to queue it, so this bounds both the memory and the duration of a commit of small records.
 */
const RECORD_OVERHEAD_BYTES = 512;

export const EMPTY_DISK_STATE: DiskState = { oldest: 0, next: 0, retain: 0, declarationVersion: 0 };

/**
 * Synchronizes the disk with one topic. It tracks the committed state instead of queuing writes, so a value that is
 * replaced before its commit is never written, and a failed commit can simply be repeated.
 */
export class StoredTopic implements PersistentTopic {
  /** Whether the host has listed it for the next commit. */
  isDirty = false;
  onDisk: DiskState;
  private declarationVersion = 1;
  /** Entries appended since the last `write`. Beyond `retain`, each replaces one that was never written. */
  private appendCount = 0;
  private source: TopicSource | undefined;

  constructor(
    private readonly host: TopicHost,
    private readonly id: number,
    source: TopicSource,
    onDisk: DiskState,
  ) {
    this.source = source;
    this.onDisk = onDisk;
  }

  get hasCapacity(): boolean {
    return this.host.hasCapacity;
  }

  markAppended(entry: Entry): void {
    const addsRecord = ++this.appendCount <= (this.source?.retain ?? 0);
    this.host.markDirty(this, getRecordSize(entry) + (addsRecord ? RECORD_OVERHEAD_BYTES : 0));
  }

  markRedeclared(): void {
    this.declarationVersion++;
    this.host.markDirty(this, RECORD_OVERHEAD_BYTES + (this.source?.metaSnapshot.length ?? 0));
  }

  markCleared(): void {
    this.host.markDirty(this, 0);
  }

  remove(): void {
    this.source = undefined;
    this.host.markDirty(this, 0);
  }

  /** Writes the changes, and returns the state that the disk has once they are committed. */
  write(writer: RecordWriter, arena: RecordArena): DiskState {
    const { id, source, onDisk, declarationVersion } = this;
    this.appendCount = 0;
    const keepsSlots = source?.retain === onDisk.retain;
    if (!keepsSlots) this.removeUpTo(writer, onDisk.next);
    else if (source.next - source.oldest < source.retain) this.removeUpTo(writer, Math.min(source.oldest, onDisk.next));
    if (!source) {
      writer.remove(createDeclarationKey(id));
      return EMPTY_DISK_STATE;
    }
    if (declarationVersion !== onDisk.declarationVersion)
      writer.put(createDeclarationKey(id), encodeDeclaration(id, source));
    const { oldest, next, retain } = source;
    for (let sequence = keepsSlots ? Math.max(oldest, onDisk.next) : oldest; sequence < next; sequence++) {
      writer.put({ id, slot: sequence % retain }, encodeEntry(arena, id, sequence, source.getEntry(sequence)));
    }
    return { oldest, next, retain, declarationVersion };
  }

  private removeUpTo(writer: RecordWriter, end: number): void {
    const { oldest, retain } = this.onDisk;
    for (let sequence = oldest; sequence < end; sequence++) writer.remove({ id: this.id, slot: sequence % retain });
  }
}
