import { ensureCapacity } from './hash-table.js';
import type { Segments } from './segments.js';
import { MULTI_WILDCARD, SINGLE_WILDCARD, type SymbolTable, UNKNOWN } from './symbols.js';
import {
  ENDS_PATTERN,
  HAS_MULTI_WILDCARD,
  HAS_SINGLE_WILDCARD,
  LITERAL_UNIT,
  NO_NODE,
  TERMINAL_ROOT,
  TOPIC_ROOT,
  type Tree,
} from './tree.js';

const NOT_ENTERED = 2 ** 30 - 1;
// A queued branch has three fields: node, depth and `endDepth`. A multi-segment wildcard is enqueued again for each
// depth below `endDepth`, which is 0 for other nodes.
const BRANCH_WIDTH = 3;

/**
 * Finds the patterns that match `segments`. Follows literal edges in a loop, and enqueues each wildcard edge as a
 * further branch. No node is visited twice at one depth, so the cost is O(nodes * segments) for any set of patterns.
 */
export class Search {
  matches: Int32Array = new Int32Array(16);
  matchCount = 0;
  private queue: Int32Array = new Int32Array(64 * BRANCH_WIDTH);
  private head = 0;
  private tail = 0;
  /** The key of each segment, looked up lazily. The first `keyCount` are valid. */
  private keys: Int32Array = new Int32Array(16);
  private keyCount = 0;
  private oneMatchesEmpty = true;
  /** Whether the wildcards and the open end of the address also take effect. */
  private isSymmetric = false;
  /** Set once a multi-segment wildcard with children is reached. Only its descendants can be visited more than once. */
  private canRevisit = false;
  /** The minimum depth at which each multi-segment wildcard was entered while `canRevisit` was set. */
  private readonly entryDepths = new Map<number, number>();

  constructor(
    private readonly tree: Tree,
    private readonly symbols: SymbolTable,
    private readonly segments: Segments,
  ) {}

  run(oneMatchesEmpty: boolean): void {
    const { tree, segments } = this;
    this.matchCount = 0;
    if (segments.count > this.keys.length) this.keys = ensureCapacity(this.keys, segments.count);
    if (tree.nodeFlags[TOPIC_ROOT] !== 0) this.traverse(TOPIC_ROOT, oneMatchesEmpty, false);
    if (tree.nodeFlags[TERMINAL_ROOT] === 0) return;
    segments.foldCase();
    this.traverse(TERMINAL_ROOT, true, segments.isTerminal);
  }

  private traverse(root: number, oneMatchesEmpty: boolean, isSymmetric: boolean): void {
    const { nodeFlags } = this.tree;
    this.oneMatchesEmpty = oneMatchesEmpty;
    this.isSymmetric = isSymmetric;
    this.canRevisit = false;
    this.keyCount = this.head = this.tail = 0;
    this.enqueue(root, 0, 0);
    while (this.head < this.tail) {
      const { queue, head } = this;
      const node = queue[head];
      const depth = queue[head + 1];
      const endDepth = queue[head + 2];
      this.head += BRANCH_WIDTH;
      if (depth + 1 < endDepth) this.enqueue(node, depth + 1, endDepth);
      // `enterMultiWildcard` has already handled the multi-segment wildcard child of such a wildcard.
      this.followBranch(node, endDepth === 0 ? nodeFlags[node] : nodeFlags[node] & ~HAS_MULTI_WILDCARD, depth);
    }
    if (this.canRevisit && this.entryDepths.size > 0) this.entryDepths.clear();
  }

  private followBranch(firstNode: number, firstFlags: number, firstDepth: number): void {
    const { tree, segments } = this;
    const { count } = segments;
    let node = firstNode;
    let flags = firstFlags;
    for (let depth = firstDepth; depth < count; depth++) {
      const matchesAllChildren = this.isSymmetric && segments.isEmpty(depth);
      if (matchesAllChildren) this.enqueueChildren(node, depth + 1);
      else if (flags & HAS_SINGLE_WILDCARD && (this.oneMatchesEmpty || !segments.isEmpty(depth))) {
        this.enqueue(tree.findChild(node, SINGLE_WILDCARD), depth + 1, 0);
      }
      if (flags & HAS_MULTI_WILDCARD) this.enterMultiWildcard(node, depth);
      if (matchesAllChildren || flags < LITERAL_UNIT) return;
      const key = this.getKey(depth);
      node = key === UNKNOWN ? NO_NODE : tree.findChild(node, key);
      if (node === NO_NODE) return;
      flags = tree.nodeFlags[node];
    }
    if (this.isSymmetric && segments.isOpenEnded) this.enqueueChildren(node, count);
    if (flags & HAS_MULTI_WILDCARD) this.enterMultiWildcard(node, count);
    if (flags & ENDS_PATTERN) this.addMatch(node);
  }

  private getKey(depth: number): number {
    for (; this.keyCount <= depth; this.keyCount++) {
      this.keys[this.keyCount] = this.symbols.find(this.segments, this.keyCount);
    }
    return this.keys[depth];
  }

  private addMatch(node: number): void {
    if (this.matchCount === this.matches.length) this.matches = ensureCapacity(this.matches, this.matchCount + 1);
    this.matches[this.matchCount++] = node;
  }

  private enqueue(node: number, depth: number, endDepth: number): void {
    if (this.tail === this.queue.length) this.compactQueue();
    const { queue, tail } = this;
    queue[tail] = node;
    queue[tail + 1] = depth;
    queue[tail + 2] = endDepth;
    this.tail = tail + BRANCH_WIDTH;
  }

  private compactQueue(): void {
    this.queue.copyWithin(0, this.head, this.tail);
    this.tail -= this.head;
    this.head = 0;
    this.queue = ensureCapacity(this.queue, 2 * this.tail);
  }

  private enqueueChildren(node: number, depth: number): void {
    const { tree } = this;
    for (let child = tree.getFirstChild(node); child !== NO_NODE; child = tree.getNextSibling(child)) {
      if (tree.getKey(child) !== MULTI_WILDCARD) this.enqueue(child, depth, 0);
    }
  }

  private enterMultiWildcard(parent: number, depth: number): void {
    const { tree, entryDepths } = this;
    let node = parent;
    do {
      node = tree.findChild(node, MULTI_WILDCARD);
      const previousDepth = this.canRevisit ? (entryDepths.get(node) ?? NOT_ENTERED) : NOT_ENTERED;
      if (previousDepth <= depth) return;
      if (this.canRevisit) entryDepths.set(node, depth);
      // The wildcard can consume all remaining segments, so a pattern that ends here matches.
      if (previousDepth === NOT_ENTERED && tree.nodeFlags[node] & ENDS_PATTERN) this.addMatch(node);
      if (tree.nodeFlags[node] === ENDS_PATTERN) return;
      this.canRevisit = true;
      const endDepth = Math.min(previousDepth, this.segments.count);
      if (depth < endDepth) this.enqueue(node, depth, endDepth);
    } while (tree.nodeFlags[node] & HAS_MULTI_WILDCARD);
  }
}
