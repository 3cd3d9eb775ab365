import { CircularLists } from './circular-lists.js';
import { growArray, NONE } from './columns.js';
import { HashIndex } from './hash-index.js';
import { hashPair } from './label-hash.js';

export const ROOT = 1;
const INITIAL_CAPACITY = 16;

/** The hashes of a pattern's segments, with `undefined` for a single-segment wildcard. */
export type Labels = (number | undefined)[];

/** A tree of numbered nodes, each with a 32-bit label. A node exists while a retained path includes it. */
export class LabelTree {
  capacity = INITIAL_CAPACITY;
  readonly children = new CircularLists(INITIAL_CAPACITY);
  private parents = new Int32Array(INITIAL_CAPACITY);
  private labels = new Int32Array(INITIAL_CAPACITY);
  /** The number of retained paths that end at or below each node. */
  private refCounts = new Int32Array(INITIAL_CAPACITY);
  private lastNode = ROOT;
  private readonly freeNodes: number[] = [];
  /** The nodes by their parent and label. */
  private readonly byEdge = new HashIndex();
  /** The nodes by the low bits of their label. */
  private byLabel = new CircularLists(INITIAL_CAPACITY);
  /** The length of each list in `byLabel`. */
  private bucketSizes = new Int32Array(INITIAL_CAPACITY);

  get size(): number {
    return this.lastNode - this.freeNodes.length;
  }

  findChild(parent: number, label: number): number {
    const { byEdge, labels, parents } = this;
    let node = byEdge.findFirst(hashPair(parent, label));
    while (node !== NONE && (labels[node] !== label || parents[node] !== parent)) node = byEdge.findNext(node);
    return node;
  }

  /** Adds a child with a `label` that is new to `parent`. The caller must then retain a path through it. */
  addChild(parent: number, label: number): number {
    if (this.size + 1 === this.capacity) this.grow(this.capacity * 2);
    const node = this.freeNodes.pop() ?? ++this.lastNode;
    this.parents[node] = parent;
    this.labels[node] = label;
    this.children.append(parent, node);
    this.byEdge.add(hashPair(parent, label), node);
    this.indexByLabel(node);
    return node;
  }

  retainPath(end: number): void {
    for (let node = end; node !== NONE; node = this.parents[node]) this.refCounts[node]++;
  }

  releasePath(end: number): void {
    for (let node = end; node !== NONE; node = this.parents[node]) {
      if (--this.refCounts[node] === 0 && node !== ROOT) this.removeNode(node);
    }
  }

  /**
   * Returns (node, depth) pairs for the subtrees that contain every path that begins with `fixed` and includes all of
   * `floating`. There are at most `limit` pairs, or one.
   */
  findStartNodes(fixed: Labels, floating: number[], limit: number): number[] {
    let prefixNode = ROOT;
    let depth = 0;
    for (; prefixNode !== NONE && fixed[depth] !== undefined; depth++)
      prefixNode = this.findChild(prefixNode, fixed[depth] as number);
    if (prefixNode === NONE) return [];

    // A rare segment after a wildcard, as in `*.alarm`, is more selective than the prefix.
    let rarestLabel: number | undefined;
    let minCount = Math.min(this.refCounts[prefixNode], limit);
    for (const label of [...fixed.slice(depth), ...floating]) {
      if (label === undefined || this.bucketSizes[this.getBucket(label)] >= minCount) continue;
      rarestLabel = label;
      minCount = this.bucketSizes[this.getBucket(label)];
    }
    return rarestLabel === undefined ? [prefixNode, depth] : this.findStartNodesByLabel(rarestLabel, fixed);
  }

  private findStartNodesByLabel(targetLabel: number, fixed: Labels): number[] {
    const findStartNodes: number[] = [];
    const bucket = this.getBucket(targetLabel);
    for (let node = this.byLabel.getFirst(bucket); node !== NONE; node = this.byLabel.getNext(bucket, node)) {
      if (this.labels[node] !== targetLabel) continue;
      const path = this.getPath(node);
      // An ancestor with the same label is also a start node, and its subtree includes this one.
      const isTopmost = path.indexOf(targetLabel) === path.length - 1;
      if (isTopmost && path.every((label, index) => (fixed[index] ?? label) === label))
        findStartNodes.push(node, path.length);
    }
    return findStartNodes;
  }

  private getPath(end: number): number[] {
    const path: number[] = [];
    for (let node = end; node !== ROOT; node = this.parents[node]) path.push(this.labels[node]);
    return path.reverse();
  }

  private getBucket(label: number): number {
    return label & (this.capacity - 1);
  }

  private indexByLabel(node: number): void {
    const bucket = this.getBucket(this.labels[node]);
    this.byLabel.append(bucket, node);
    this.bucketSizes[bucket]++;
  }

  private removeNode(node: number): void {
    const bucket = this.getBucket(this.labels[node]);
    this.children.remove(this.parents[node], node);
    this.byEdge.remove(node);
    this.byLabel.remove(bucket, node);
    this.bucketSizes[bucket]--;
    this.freeNodes.push(node);
  }

  /** Called only when every node is in use. */
  private grow(capacity: number): void {
    this.capacity = capacity;
    this.parents = growArray(this.parents, capacity);
    this.labels = growArray(this.labels, capacity);
    this.refCounts = growArray(this.refCounts, capacity);
    this.children.grow(capacity);
    this.byLabel = new CircularLists(capacity);
    this.bucketSizes = new Int32Array(capacity);
    for (let node = ROOT + 1; node <= this.lastNode; node++) this.indexByLabel(node);
  }
}
