import type { Declaration, Entry } from '../core/retention/persistence.js';
import type { Environment } from './environment.js';
import {
  createDeclarationKey,
  decodeDeclaration,
  decodeEntry,
  hasValidChecksum,
  type Key,
  readSequence,
  type TopicOnDisk,
} from './records.js';

/** Collects the entries of one topic, which are read in slot order, and sorts them by sequence number. */
class TopicBuilder {
  private readonly entries: Entry[] = [];
  private readonly sequences: number[] = [];

  constructor(
    readonly id: number,
    readonly declaration: Declaration,
  ) {}

  add(sequence: number, entry: Entry): void {
    this.sequences.push(sequence);
    this.entries.push(entry);
  }

  finish(): TopicOnDisk {
    const { id, declaration, sequences } = this;
    const oldest = sequences.reduce((minimum, sequence) => Math.min(minimum, sequence), sequences[0] ?? 0);
    const next = oldest + sequences.length;
    const entries = new Array<Entry>(sequences.length);
    for (let index = 0; index < sequences.length; index++) {
      if (sequences[index] >= next || entries[sequences[index] - oldest])
        throw new Error(`the history of topic ${id} has a gap`);
      entries[sequences[index] - oldest] = this.entries[index];
    }
    return { id, declaration, entries, next };
  }
}

/** Yields every record except the format record, in key order. Throws if one is corrupt or missing. */
export function* readRecords(environment: Environment): Generator<{ key: Key; value: Buffer }> {
  let remainingCount = environment.getStats().entryCount - 1;
  // lmdb returns most records in the same buffer.
  let view: DataView = new DataView(new ArrayBuffer(0));
  for (const record of environment.getRange({ start: createDeclarationKey(1) })) {
    if (--remainingCount < 0) break;
    if (view.buffer !== record.value.buffer) view = new DataView(record.value.buffer);
    if (!hasValidChecksum(record.key.id, record.value, view))
      throw new Error(`a record of topic ${record.key.id} has an invalid checksum`);
    yield record;
  }
  if (remainingCount !== 0) throw new Error(`the number of records differs from lmdb's entryCount`);
}

/** Yields every topic, in id order. Throws if the records are inconsistent. */
export function* readTopics(environment: Environment): Generator<TopicOnDisk> {
  let builder: TopicBuilder | undefined;
  for (const { key, value } of readRecords(environment)) {
    const { id, slot } = key;
    if (slot === undefined && id > (builder?.id ?? 0)) {
      if (builder) yield builder.finish();
      builder = new TopicBuilder(id, decodeDeclaration(value));
    } else {
      const sequence = readSequence(value);
      if (builder?.id !== id || slot !== sequence % builder.declaration.retain)
        throw new Error(`a record of topic ${id} has the unexpected slot ${slot}`);
      builder.add(sequence, decodeEntry(value));
    }
  }
  if (builder) yield builder.finish();
}
