const DOT = 0x2e;
const END = -1;
const MAX_SORTED_AT_ONCE = 1024;

function getDepth(key: string): number {
  let depth = 0;
  for (let index = 0; index < key.length; index++) if (key.charCodeAt(index) === DOT) depth++;
  return depth;
}

const getSegmentCode = (key: string, index: number) =>
  index < key.length && key.charCodeAt(index) !== DOT ? key.charCodeAt(index) : END;

/** The length of the segment at `start` if it has only digits. Any other segment ranks after all numbers. */
function getSegmentRank(key: string, start: number): number {
  let index = start;
  for (let code = getSegmentCode(key, index); code !== END; code = getSegmentCode(key, ++index)) {
    if (code < 0x30 || code > 0x39) return 1 << 25;
  }
  return index > start ? index - start : 1 << 25;
}

function compareSegments(a: string, b: string): number {
  const minLength = Math.min(a.length, b.length);
  let start = 0;
  let index = 0;
  for (; index < minLength && a.charCodeAt(index) === b.charCodeAt(index); index++)
    if (a.charCodeAt(index) === DOT) start = index + 1;
  return getSegmentRank(a, start) - getSegmentRank(b, start) || getSegmentCode(a, index) - getSegmentCode(b, index);
}

/** Empties `items` in ascending order. It is an incremental quicksort, so no step takes more than O(n) expected time. */
function* drainSorted<Item>(items: Item[], compare: (a: Item, b: Item) => number): Generator<Item, undefined> {
  const partitions = [items.splice(0)];
  for (let partition = partitions.pop(); partition !== undefined; partition = partitions.pop()) {
    if (partition.length <= MAX_SORTED_AT_ONCE) yield* partition.sort(compare);
    else partitions.push(...splitAtRandomPivot(partition, compare));
  }
}

/** Returns the items above the pivot, the pivot, and the items below it. */
function splitAtRandomPivot<Item>(items: Item[], compare: (a: Item, b: Item) => number): Item[][] {
  const [pivot] = items.splice(Math.floor(Math.random() * items.length), 1);
  const lower: Item[] = [];
  const upper: Item[] = [];
  for (const item of items) (compare(item, pivot) < 0 ? lower : upper).push(item);
  return [upper, [pivot], lower];
}

/**
 * Fewer segments first, then segment by segment, with numbers by value before other text. Each item is compared with
 * the previous one as it is added, while both keys are in the CPU cache, and items that were added in order are not sorted.
 */
export class ReplayOrder<Item> {
  private readonly byDepth: { items: Item[]; lastKey: string; isSorted: boolean }[] = [];

  constructor(private readonly getKey: (item: Item) => string) {}

  get isEmpty(): boolean {
    return this.byDepth.length === 0;
  }

  add(item: Item): void {
    const key = this.getKey(item);
    const depth = getDepth(key);
    this.byDepth[depth] ??= { items: [], lastKey: key, isSorted: true };
    const level = this.byDepth[depth];
    level.items.push(item);
    level.isSorted &&= compareSegments(level.lastKey, key) <= 0;
    level.lastKey = key;
  }

  /** Yields the items in order, and releases each as it does. */
  *drain(): Generator<Item, undefined> {
    const compare = (a: Item, b: Item) => compareSegments(this.getKey(a), this.getKey(b));
    for (const { items, isSorted } of Object.values(this.byDepth)) {
      if (!isSorted) yield* drainSorted(items, compare);
      else for (items.reverse(); items.length > 0;) yield items.pop() as Item;
    }
  }
}
