import { copyString } from '../../codec/strings.js';
import { growArray } from './columns.js';
import { NameTree } from './name-tree.js';
import type { PatternShape } from './topic-key.js';

/** About a millisecond of work. */
const MAX_UPDATES = 1024;
/** A larger name is not indexed, which bounds the memory of the tree. */
const MAX_NAME_LENGTH = 256;
const MAX_NAME_SEGMENTS = 12;

interface IndexEntry {
  readonly name: string;
  readonly slot: number;
}

const isIndexable = (name: string): boolean =>
  name.length <= MAX_NAME_LENGTH && name.split('.').length <= MAX_NAME_SEGMENTS;

/** An index of the names in numbered slots. Queries update it in bounded steps, which keeps it off the publish path. */
export class SlotNames {
  private readonly tree = new NameTree<IndexEntry>((entry) => entry.name);
  private readonly entries = new Map<number, IndexEntry>();
  private readonly oversizedSlots = new Set<number>();
  private isChanged = new Uint8Array(0);
  private readonly changedSlots: number[] = [];

  /** `names` is the owner's own list, by slot. */
  constructor(private readonly names: readonly (string | undefined)[]) {}

  markChanged(slot: number): void {
    if (slot >= this.isChanged.length) this.isChanged = growArray(this.isChanged, slot * 2);
    if (this.isChanged[slot] === 1) return;
    this.isChanged[slot] = 1;
    this.changedSlots.push(slot);
  }

  /** Indexes up to MAX_UPDATES changed slots. */
  update(): void {
    for (const slot of this.changedSlots.splice(0, MAX_UPDATES)) {
      this.isChanged[slot] = 0;
      this.oversizedSlots.delete(slot);
      this.removeEntry(this.entries.get(slot));
      const name = this.names[slot];
      if (name === undefined) continue;
      if (isIndexable(name)) this.addEntry({ name: copyString(name), slot });
      else this.oversizedSlots.add(slot);
    }
  }

  /** The occupied slots whose names may match `shape`, or undefined if there are more than about `limit`. */
  findCandidates(shape: PatternShape, limit = Infinity): number[] | undefined {
    const { changedSlots, oversizedSlots, isChanged, names } = this;
    if (changedSlots.length + oversizedSlots.size > limit) return undefined;
    const entries = this.tree.findCandidates(shape, limit);
    if (entries === undefined) return undefined;
    const slots: number[] = [];
    for (const { slot } of entries) if (isChanged[slot] === 0) slots.push(slot);
    for (const slot of oversizedSlots) if (isChanged[slot] === 0) slots.push(slot);
    for (const slot of changedSlots) if (names[slot] !== undefined) slots.push(slot);
    return slots;
  }

  private addEntry(entry: IndexEntry): void {
    // The name may have moved here from a slot whose change is not indexed yet.
    this.removeEntry(this.tree.get(entry.name));
    this.entries.set(entry.slot, entry);
    this.tree.add(entry);
  }

  private removeEntry(entry: IndexEntry | undefined): void {
    if (entry === undefined) return;
    this.entries.delete(entry.slot);
    this.tree.remove(entry.name);
  }
}
